//! Reads a kernel's signature: what each parameter is for, and what it returns.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Error, FnArg, Ident, Lifetime, Result, ReturnType, Signature, Type, parse_quote};

use crate::parameter::{self, Kind, Parameter, Widen, named, type_arguments, ungroup};

pub enum Role {
    Value(Type),
    /// `mode` names a `Mode`.
    Data {
        item: Type,
        handle: Handle,
        mode: &'static str,
    },
    Context,
    Frame,
}

/// What `task` takes for data.
#[derive(Clone, Copy, Debug)]
pub enum Handle {
    Buffer,
    Grid,
    List,
    Length,
}

const WRAPPERS: [(&str, Handle, &str); 10] = [
    ("Inputs", Handle::List, "Read"),
    ("Outputs", Handle::List, "Write"),
    ("Tile", Handle::Grid, "Read"),
    ("TileMut", Handle::Grid, "Write"),
    ("TileOut", Handle::Grid, "Overwrite"),
    ("Out", Handle::Buffer, "Overwrite"),
    ("Sum", Handle::Buffer, "Sum"),
    ("Scratch", Handle::Length, "Scratch"),
    ("Buffer", Handle::Buffer, "PassWrite"),
    ("Grid", Handle::Grid, "PassWrite"),
];

pub fn parameters(signature: &Signature) -> Result<Vec<(Ident, Role)>> {
    parameter::check_plain(signature, "a kernel")?;
    let parse = |(index, input): (usize, &FnArg)| {
        let FnArg::Typed(input) = input else {
            return Err(Error::new_spanned(input, "a kernel takes no `self`"));
        };
        let role = Role::of(&input.ty).ok_or_else(|| bad_borrow(&input.ty))?;
        if !matches!(role, Role::Value(_)) && is_static(&input.ty) {
            let message = "a loan ends when its kernel returns: it is not `'static`";
            return Err(Error::new_spanned(&input.ty, message));
        }
        Ok((Parameter::new(index, input).name, role))
    };
    let parameters = signature.inputs.iter().enumerate().map(parse).collect::<Result<Vec<_>>>()?;
    let mut units = (signature.inputs.iter().zip(&parameters))
        .filter(|(_, (_, role))| matches!(role, Role::Context | Role::Frame));
    if let Some((second, _)) = units.nth(1) {
        let message = "a kernel takes at most one `Context` or `Frame`: a `Frame` too has `now` and \
                       `is_cancelled`";
        return Err(Error::new_spanned(second, message));
    }
    Ok(parameters)
}

fn is_static(ty: &Type) -> bool {
    struct Search(bool);

    impl VisitMut for Search {
        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            self.0 |= lifetime.ident == "static";
        }
    }

    let mut search = Search(false);
    search.visit_type_mut(&mut ty.clone());
    search.0
}

fn bad_borrow(ty: &Type) -> Error {
    let is_unit = |ty| named(ty, "Context").or(named(ty, "Frame")).is_some();
    let advice = match ungroup(ty) {
        Type::Reference(reference) if is_unit(ungroup(&reference.elem)) => "add `mut`",
        _ => "pass this by value",
    };
    let rule = "a kernel borrows only `&[T]`, `&mut [T]`, `&mut Context` and `&mut Frame`";
    Error::new_spanned(ty, format!("{rule}: {advice}"))
}

impl Role {
    fn of(ty: &Type) -> Option<Self> {
        let data = |item: &Type, handle, mode| Self::Data { item: item.clone(), handle, mode };
        let wrapped = |ty| {
            let unwrap =
                |&(name, handle, mode)| Some((type_arguments(ty, name).next()?, handle, mode));
            WRAPPERS.iter().find_map(unwrap)
        };
        if let Some((item, handle, _)) = type_arguments(ty, "Read").next().and_then(wrapped) {
            return Some(data(item, handle, "PassRead"));
        }
        if let Some((item, handle, mode)) = wrapped(ty) {
            return Some(data(item, handle, mode));
        }
        match (Kind::of(ty), ungroup(ty)) {
            (Kind::Value(ty), _) => Some(Self::Value(ty)),
            (Kind::Read(item), _) => Some(data(&item, Handle::Buffer, "Read")),
            (Kind::Write(item), _) => Some(data(&item, Handle::Buffer, "Write")),
            (Kind::Context, _) => Some(Self::Context),
            (_, Type::Reference(reference)) if reference.mutability.is_some() => {
                named(ungroup(&reference.elem), "Frame").map(|_| Self::Frame)
            }
            _ => None,
        }
    }

    pub fn item(&self) -> Option<&Type> {
        if let Self::Data { item, .. } = self { Some(item) } else { None }
    }

    /// The function that adds up a sum.
    pub fn merge(&self) -> Option<TokenStream> {
        let Self::Data { item, mode: "Sum", .. } = self else { return None };
        // Arrays have no `+=`, and are added number by number.
        let mut number = ungroup(item);
        while let Type::Array(array) = number {
            number = ungroup(&array.elem);
        }
        Some(quote_spanned!(item.span()=> ::codelet::__private::merge::<#number>))
    }

    /// Its parameter of `task`, and an iterator of its uses.
    pub fn in_task(&self, name: &Ident) -> Option<(TokenStream, Option<TokenStream>)> {
        let (item, handle, mode) = match self {
            Self::Value(ty) => return Some((quote!(#name: impl ::codelet::Arg<#ty>), None)),
            Self::Data { item, handle, mode } => (item, handle, format_ident!("{mode}")),
            Self::Context | Self::Frame => return None,
        };
        let used = quote!(::codelet::Handle::used(#name, ::codelet::__private::Mode::#mode));
        let (ty, uses) = match handle {
            Handle::Buffer => (quote!(::codelet::Buffer<#item>), quote!([#used])),
            Handle::Grid => (quote!(::codelet::Grid<#item>), quote!([#used])),
            Handle::Length => {
                (quote!(usize), quote!([::codelet::__private::Use::scratch::<#item>(#name)]))
            }
            Handle::List => (
                quote!(impl IntoIterator<Item = ::codelet::Buffer<#item>>),
                quote!(#name.into_iter().map(|#name| #used).chain([::codelet::__private::Use::END])),
            ),
        };
        Some((quote!(#name: #ty), Some(uses)))
    }
}

/// What a kernel returns: `T`, `Later<T>`, or a `Result` of either.
pub struct Output {
    pub value: Type,
    pub is_fallible: bool,
    pub is_later: bool,
    /// Whether the value is anything but `()`.
    pub returns: bool,
    pub span: Span,
}

impl Output {
    pub fn of(signature: &Signature) -> Result<Self> {
        let nothing: Type = parse_quote!(());
        let (mut value, span) = match &signature.output {
            ReturnType::Type(_, ty) => (ungroup(ty), ty.span()),
            ReturnType::Default => (&nothing, signature.ident.span()),
        };
        let [is_fallible, is_later] = ["Result", "Later"].map(|name| {
            let is_wrapped = named(value, name).is_some();
            if is_wrapped {
                value = ungroup(type_arguments(value, name).next().unwrap_or(&nothing));
            }
            is_wrapped
        });
        let returns = match value {
            Type::Reference(_) => {
                let message =
                    "a kernel's result outlives its loans: return a value, or write to a buffer";
                return Err(Error::new_spanned(value, message));
            }
            Type::Tuple(tuple) => !tuple.elems.is_empty(),
            other => !matches!(other, Type::Never(_)),
        };
        Ok(Self {
            value: if returns { value } else { &nothing }.clone(),
            is_fallible,
            is_later,
            returns,
            span,
        })
    }
}

/// An expression for the hash of the kernel's path and signature.
pub fn fingerprint(name: &Ident, parameters: &[(Ident, Role)], output: &Output) -> TokenStream {
    let mut outline = name.to_string();
    let kinds = parameters.iter().filter_map(|(_, role)| match role {
        Role::Value(ty) => Some(Kind::Value(ty.clone())),
        Role::Data { item, handle, mode } => {
            outline += &format!(" {handle:?} {mode}");
            Some(Kind::Read(item.clone()))
        }
        Role::Frame => {
            outline += " frame";
            None
        }
        Role::Context => None,
    });
    let kinds: Vec<_> = kinds.collect();
    let (parameters, mut result) =
        (parameter::fingerprint(&outline, kinds.iter()), output.value.clone());
    let layout = parameter::layout(&result);
    Widen.visit_type_mut(&mut result);
    quote_spanned!(output.span=> {
        ::core::assert!(
            !::codelet::__private::Fingerprint::is_result::<#result>(),
            "a kernel's error would pass as a value: write its return type as `Result<…>`"
        );
        ::codelet::__private::Fingerprint(#parameters).value(#layout).0
    })
}
