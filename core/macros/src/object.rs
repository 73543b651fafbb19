//! Expands `#[codelet::object]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Error, Ident, ImplItem, ItemImpl, Result, Type, Visibility};

use crate::method::Method;

/// Returns what goes beside the `impl`.
pub fn expand(item: TokenStream, needs_constructor: bool) -> Result<TokenStream> {
    let item: ItemImpl = syn::parse2(item)?;
    let name = name_of(&item)?;
    let (object, handle) = (&*item.self_ty, format_ident!("{name}Handle"));
    let mut methods = Vec::new();
    for member in &item.items {
        if let ImplItem::Fn(function) = member
            && matches!(function.vis, Visibility::Public(_))
        {
            methods.extend(Method::parse(function, object, name)?);
        }
    }
    if needs_constructor && !methods.iter().any(Method::is_constructor) {
        let message =
            "an object needs a `pub` constructor, which returns `Self` or `Result<Self, E>`";
        return Err(Error::new_spanned(object, message));
    }

    let services = methods.iter().map(|method| method.service(object));
    let entries = methods.iter().map(Method::entry);
    let signatures = methods.iter().map(Method::signature);
    let (constructors, calls): (Vec<_>, Vec<_>) =
        methods.iter().partition(|method| method.is_constructor());
    let common = common_methods(&calls);
    let constructors = constructors.iter().map(|method| method.constructor(&handle));
    let calls = calls.iter().map(|method| method.call());
    let about =
        format!("A handle to a [`{name}`], wherever that is. Its last handle's drop ends it.");
    let (handle_name, schemas) =
        (handle.to_string(), quote!(::codelet::__private::postcard_schema));

    Ok(quote! {
        #[doc = #about]
        #[derive(Clone, Debug, ::codelet::__private::serde::Serialize, ::codelet::__private::serde::Deserialize)]
        #[serde(crate = "::codelet::__private::serde")]
        pub struct #handle(::codelet::__private::RawHandle);

        #[allow(non_camel_case_types, dead_code, clippy::too_many_arguments, clippy::new_ret_no_self)]
        const _: () = {
            impl #schemas::Schema for #handle {
                const SCHEMA: &'static #schemas::schema::NamedType = &#schemas::schema::NamedType {
                    name: #handle_name,
                    ty: &#schemas::schema::DataModelType::U32,
                };
            }

            impl ::codelet::Object for #object {
                type Handle = #handle;

                fn handle(raw: ::codelet::__private::RawHandle) -> #handle {
                    #handle(raw)
                }
            }

            impl ::codelet::__private::Item for #object {
                const FUNCTIONS: &'static [::codelet::__private::Function] = &[#(#entries),*];
                const SIGNATURES: &'static [::codelet::__private::signature::Signature] =
                    &[#(#signatures),*];
            }

            impl #object {
                #(#constructors)*
            }

            impl #handle {
                #(#calls)*
                #common
            }

            #(#services)*
        };
    })
}

fn name_of(item: &ItemImpl) -> Result<&Ident> {
    if item.trait_.is_some() {
        return Err(Error::new_spanned(&item.self_ty, "`object` goes on a type's own `impl`"));
    }
    if !item.generics.params.is_empty() {
        let message = "an object has one entry for each method: it is not generic";
        return Err(Error::new_spanned(&item.generics, message));
    }
    let Type::Path(path) = &*item.self_ty else {
        return Err(Error::new_spanned(&item.self_ty, "an object is a named type"));
    };
    Ok(&path.path.segments.last().expect("a path has a segment").ident)
}

/// What every handle can do, but for what the object has a method of its own for.
fn common_methods(calls: &[&Method]) -> TokenStream {
    let ready = quote! {
        /// Ends after the constructor and the calls so far, with an error if the object is gone.
        pub fn ready(&self) -> ::codelet::Pending<()> {
            self.0.ready()
        }
    };
    let unordered = quote! {
        /// A handle whose calls may pass earlier ones that are being held.
        pub fn unordered(&self) -> Self {
            Self(self.0.unordered())
        }
    };
    let owner = quote! {
        /// The name of the plane that owns the object.
        pub fn owner(&self) -> &str {
            self.0.owner()
        }
    };
    let take = quote! {
        /// If the constructor was refused, as when a queue or a heap is full, gives back its
        /// arguments other than slices, as a tuple.
        pub fn take_arguments<A: ::core::any::Any>(&self) -> ::core::option::Option<A> {
            self.0.take_arguments()
        }
    };
    let all =
        [("ready", ready), ("unordered", unordered), ("owner", owner), ("take_arguments", take)];
    let is_free = |name: &str| calls.iter().all(|call| call.name != name);
    all.into_iter().filter(|(name, _)| is_free(name)).map(|(_, method)| method).collect()
}
