//! Writes down a function's signature, for an image to describe itself with.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{Attribute, Expr, ExprLit, Ident, Lit, Type};

use crate::parameter::layout;

/// An expression for a `Signature`. `role` names a `Role`, and each parameter has a `Form`.
pub fn signature<'a>(
    function: TokenStream,
    attributes: &[Attribute],
    role: &str,
    parameters: impl Iterator<Item = (&'a Ident, TokenStream)>,
    result: &Type,
) -> TokenStream {
    let (about, role, result) = (about(attributes), format_ident!("{role}"), layout(result));
    let (names, forms): (Vec<_>, Vec<_>) =
        parameters.map(|(name, form)| (name.unraw().to_string(), form)).unzip();
    quote! {
        ::codelet::__private::signature::Signature {
            function: #function,
            about: #about,
            role: ::codelet::__private::signature::Role::#role,
            parameters: &[#((#names, #forms)),*],
            result: #result.0,
        }
    }
}

pub fn value(ty: &Type) -> TokenStream {
    let layout = layout(ty);
    quote!(::codelet::__private::signature::Form::Value(#layout.0))
}

pub fn text() -> TokenStream {
    quote!(::codelet::__private::signature::Form::Text)
}

/// `extent` names an `Extent`, and `mode` a `Mode`.
pub fn data(written: &Type, extent: &str, mode: &str, item: &Type) -> TokenStream {
    let [extent, mode] = [extent, mode].map(|name| format_ident!("{name}"));
    let [written, name] = [written, item].map(spelt);
    quote!({
        #[allow(unused_imports)]
        use ::codelet::__private::signature::Opaque as _;
        ::codelet::__private::signature::Form::Data(
            #written,
            ::codelet::__private::signature::Extent::#extent,
            ::codelet::__private::Mode::#mode,
            ::codelet::__private::signature::Items {
                name: #name,
                size: ::core::mem::size_of::<#item>(),
                number: ::codelet::__private::signature::Probe::<#item>::NUMBER,
            },
        )
    })
}

/// As rustfmt would have it.
fn spelt(ty: &Type) -> String {
    let tokens = ty.to_token_stream().to_string();
    let word = |word: &str| match word {
        "mut" | "&mut" => format!("{word} "),
        _ if word.ends_with([';', ',']) || word.contains('\'') => format!("{word} "),
        _ => word.into(),
    };
    tokens.split_whitespace().map(word).collect()
}

/// The first paragraph of the documentation.
fn about(attributes: &[Attribute]) -> String {
    let docs = attributes.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let lines = docs.filter_map(|doc| match &doc.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value().trim().to_owned()),
        _ => None,
    });
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}
