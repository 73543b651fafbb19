//! Sorts parameters by how they travel, and hashes them.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Error, GenericArgument, GenericParam, Ident, Pat, PatType, PathArguments, PathSegment, Result,
    Signature, Type,
};

/// How a parameter travels. Slices carry the type of their items.
pub enum Kind {
    Value(Type),
    Read(Type),
    Write(Type),
    List(Type),
    Text,
    Context,
    /// Any other reference.
    Borrowed,
}

pub struct Parameter {
    pub name: Ident,
    pub kind: Kind,
    /// The type as it was written, for errors to point at.
    pub written: Type,
}

impl Parameter {
    pub fn new(index: usize, argument: &PatType) -> Self {
        let name = match &*argument.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => quote::format_ident!("argument_{index}"),
        };
        Self { name, kind: Kind::of(&argument.ty), written: (*argument.ty).clone() }
    }
}

/// The names and the types of the parameters that are passed by value.
pub fn values(parameters: &[Parameter]) -> (Vec<&Ident>, Vec<&Type>) {
    let values = parameters.iter().filter(|parameter| matches!(parameter.kind, Kind::Value(_)));
    values.map(|parameter| (&parameter.name, &parameter.written)).unzip()
}

/// Refuses what cannot be one entry of the function table. `what` is "a kernel" or "a method".
pub fn check_plain(signature: &Signature, what: &str) -> Result<()> {
    if let Some(keyword) = &signature.asyncness {
        let message = format!("{what} runs to completion: it is not `async`");
        return Err(Error::new_spanned(keyword, message));
    }
    let mut generics = signature.generics.params.iter();
    let generic = generics.find(|generic| !matches!(generic, GenericParam::Lifetime(_)));
    let anonymous = signature.inputs.iter().find(
        |input| matches!(input, syn::FnArg::Typed(input) if matches!(*input.ty, Type::ImplTrait(_))),
    );
    match generic.map(ToTokens::to_token_stream).or(anonymous.map(ToTokens::to_token_stream)) {
        Some(tokens) => {
            let message = format!("{what} has one entry in the function table: it is not generic");
            Err(Error::new_spanned(tokens, message))
        }
        None => Ok(()),
    }
}

/// An expression for the hash of a name in this module, and of the layouts of some types.
pub fn fingerprint<'a>(name: &str, kinds: impl Iterator<Item = &'a Kind>) -> TokenStream {
    let mut outline = format!("::{name}");
    let mut layouts = TokenStream::new();
    for kind in kinds {
        let (mark, ty) = match kind {
            Kind::Value(ty) => {
                let layout = layout(ty);
                layouts.extend(quote!(.value(#layout)));
                ("value", None)
            }
            Kind::Read(ty) => ("read", Some(ty)),
            Kind::Write(ty) => ("write", Some(ty)),
            Kind::List(ty) => ("list", Some(ty)),
            Kind::Text => ("text", None),
            Kind::Context | Kind::Borrowed => continue,
        };
        outline += &format!(" {mark} {}", ty.to_token_stream());
        layouts.extend(ty.map(|ty| quote_spanned!(ty.span()=> .items::<#ty>())));
    }
    quote! {
        ::codelet::__private::Fingerprint::of(::core::concat!(::core::module_path!(), #outline))
            #layouts.0
    }
}

/// An expression for a type's schema, and its hash.
pub fn layout(ty: &Type) -> TokenStream {
    let mut ty = ty.clone();
    Widen.visit_type_mut(&mut ty);
    quote_spanned!(ty.span()=> ::codelet::__private::Fingerprint::layout::<#ty>())
}

/// `usize` has no schema, but travels as a `u64` does.
pub struct Widen;

impl VisitMut for Widen {
    fn visit_path_segment_mut(&mut self, segment: &mut PathSegment) {
        for (native, wide) in [("usize", "u64"), ("isize", "i64")] {
            if segment.ident == native {
                segment.ident = Ident::new(wide, segment.ident.span());
            }
        }
        visit_mut::visit_path_segment_mut(self, segment);
    }
}

impl Kind {
    pub fn of(ty: &Type) -> Self {
        let ty = ungroup(ty);
        if let Type::Reference(reference) = ty {
            let target = ungroup(&reference.elem);
            return match (target, reference.mutability) {
                (Type::Slice(slice), None) => Self::Read((*slice.elem).clone()),
                (Type::Slice(slice), Some(_)) => Self::Write((*slice.elem).clone()),
                (_, None) if named(target, "str").is_some() => Self::Text,
                (_, Some(_)) if named(target, "Context").is_some() => Self::Context,
                _ => Self::Borrowed,
            };
        }
        match type_arguments(ty, "Inputs").next() {
            Some(items) => Self::List(items.clone()),
            None => Self::Value(ty.clone()),
        }
    }
}

/// The types between the angle brackets of a type with this name.
pub fn type_arguments<'a>(ty: &'a Type, name: &str) -> impl Iterator<Item = &'a Type> + use<'a> {
    let generics = named(ungroup(ty), name).and_then(|segment| match &segment.arguments {
        PathArguments::AngleBracketed(generics) => Some(&generics.args),
        _ => None,
    });
    generics.into_iter().flatten().filter_map(|argument| match argument {
        GenericArgument::Type(ty) => Some(ty),
        _ => None,
    })
}

/// Looks through the invisible brackets around a type that came from a `macro_rules!`.
pub fn ungroup(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungroup(&group.elem),
        _ => ty,
    }
}

pub fn named<'a>(ty: &'a Type, name: &str) -> Option<&'a PathSegment> {
    let Type::Path(path) = ty else { return None };
    path.path.segments.last().filter(|segment| segment.ident == name)
}
