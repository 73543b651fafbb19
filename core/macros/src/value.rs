//! Expands `#[codelet::value]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::visit_mut::VisitMut;
use syn::{Attribute, DeriveInput, Result, parse_quote};

use crate::parameter::Widen;

/// Removes the attributes that belong to other derives.
struct Strip;

impl VisitMut for Strip {
    fn visit_attributes_mut(&mut self, attributes: &mut Vec<Attribute>) {
        attributes.retain(|attribute| attribute.path().is_ident("cfg"));
    }
}

pub fn expand(item: TokenStream) -> Result<TokenStream> {
    // The schema comes from a copy with no `usize` in it.
    let mut twin: DeriveInput = syn::parse2(item.clone())?;
    let name = std::mem::replace(&mut twin.ident, format_ident!("__Layout"));
    Strip.visit_derive_input_mut(&mut twin);
    Widen.visit_data_mut(&mut twin.data);
    let (mut generics, schemas) =
        (twin.generics.clone(), quote!(::codelet::__private::postcard_schema));
    generics.type_params_mut().for_each(|param| param.bounds.push(parse_quote!(#schemas::Schema)));
    let (parameters, arguments, bounds) = generics.split_for_impl();

    Ok(quote! {
        #[derive(::codelet::__private::serde::Serialize, ::codelet::__private::serde::Deserialize)]
        #[serde(crate = "::codelet::__private::serde")]
        #item

        #[allow(dead_code, private_interfaces, clippy::all)]
        const _: () = {
            #[derive(#schemas::Schema)]
            #[postcard(crate = #schemas)]
            #twin

            impl #parameters #schemas::Schema for #name #arguments #bounds {
                const SCHEMA: &'static #schemas::schema::NamedType = &#schemas::schema::NamedType {
                    name: ::core::stringify!(#name),
                    ty: <__Layout #arguments as #schemas::Schema>::SCHEMA.ty,
                };
            }
        };
    })
}
