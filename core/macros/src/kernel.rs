//! Expands `#[codelet::kernel]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, FnArg, Ident, ItemFn, Result};

use crate::role::{self, Handle, Output, Role};
use crate::signature;

/// Returns what goes beside the function.
pub fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let has_effects = match syn::parse2::<Option<Ident>>(options.clone()) {
        Ok(option) if option.as_ref().is_none_or(|option| option == "effects") => option.is_some(),
        _ => return Err(Error::new_spanned(options, "a kernel's only option is `effects`")),
    };
    let ItemFn { attrs, vis, sig, .. } = syn::parse2(item)?;
    let (name, parameters, output) = (&sig.ident, role::parameters(&sig)?, Output::of(&sig)?);
    let has = |wanted: fn(&Role) -> bool| parameters.iter().any(|(_, role)| wanted(role));
    let (spawns, may_delegate) =
        (has(|role| matches!(role, Role::Frame)), has(|role| matches!(role, Role::Context)));
    let is_callable = !has_effects && !has(|role| !matches!(role, Role::Value(_) | Role::Frame));

    let (values, value_types): (Vec<_>, Vec<_>) = (parameters.iter())
        .filter_map(|(name, role)| if let Role::Value(ty) = role { Some((name, ty)) } else { None })
        .unzip();
    let arguments = pairs(value_types.iter().map(|ty| quote!(::codelet::__private::Argument<#ty>)));
    let (result, returns) = (&output.value, output.returns);
    let added = if returns { quote!(::codelet::Task<#result>) } else { quote!(::codelet::TaskId) };
    let fingerprint = role::fingerprint(name, &parameters, &output);
    let task = task(&parameters, &values);
    let merges = parameters.iter().filter_map(|(_, role)| role.merge());

    // Hygiene keeps these apart from the kernel's own parameters, which may also have its name.
    let [kernel, bytes, loans, frame, list] = ["kernel", "bytes", "loans", "frame", "list"]
        .map(|name| Ident::new(name, Span::mixed_site()));
    let invoke = invoke(&kernel, &parameters, &output, &frame);
    let or_fail = quote!(.map_err(|cause| #frame.context.fail(&cause))?);
    let takes = parameters.iter().filter_map(|(name, role)| {
        let span = role.item()?.span();
        Some(quote_spanned!(span=> let #name = #loans.take() #or_fail;))
    });
    let (pace, call) = if is_callable {
        let pattern = pairs(values.iter().map(|name| quote!(#name)));
        let call = quote! {
            #[inline(always)]
            fn call(
                #list: <Self::Arguments as ::codelet::__private::ArgumentList>::Values,
                #frame: &mut ::codelet::Frame<'_>,
            ) -> ::codelet::Later<#result> {
                let #kernel = #name;
                let #pattern = #list;
                #invoke
            }
        };
        let pace = quote!(::core::option::Option::Some({
            static PACE: ::codelet::__private::Pace = ::codelet::__private::Pace::new();
            &PACE
        }));
        (pace, call)
    } else {
        (quote!(::core::option::Option::None), quote!())
    };
    let forms = sig.inputs.iter().zip(&parameters).filter_map(|(input, (name, role))| {
        match (input, role) {
            (_, Role::Value(ty)) => Some((name, signature::value(ty))),
            (FnArg::Typed(input), Role::Data { item, handle, mode }) => {
                Some((name, signature::data(&input.ty, &format!("{handle:?}"), mode, item)))
            }
            _ => None,
        }
    });
    let function = quote!(<Self as ::codelet::Kernel>::FUNCTION);
    let signature = signature::signature(function, &attrs, "Kernel", forms, result);
    let about = format!("The kernel [`{name}()`], as a task.");

    Ok(quote! {
        #[doc = #about]
        #[allow(non_camel_case_types)]
        #vis enum #name {}

        impl #name {
            /// A call with these arguments, to add to a graph or to spawn.
            #[allow(clippy::too_many_arguments, clippy::type_complexity)]
            #[inline(always)]
            #vis #task
        }

        #[allow(unreachable_code, clippy::let_unit_value)]
        impl ::codelet::Kernel for #name {
            type Values = (#(#value_types,)*);
            type Output = #result;
            type Task = #added;
            type Arguments = #arguments;
            const FUNCTION: ::codelet::__private::Function = ::codelet::__private::Function {
                name: ::core::stringify!(#name),
                fingerprint: #fingerprint,
                service: ::codelet::__private::Service::Kernel(&Self::TRAITS),
            };
            const TRAITS: ::codelet::__private::Traits = ::codelet::__private::Traits {
                service: |#bytes, #[allow(unused_mut)] mut #loans, #frame| {
                    let #kernel = #name;
                    let (#(#values,)*): Self::Values = ::codelet::__private::decode(#bytes) #or_fail;
                    #(#takes)*
                    #loans.finish() #or_fail;
                    let #list = #invoke;
                    #frame.conclude::<Self>(#list)
                },
                spawns: #spawns,
                returns: #returns,
                has_effects: #has_effects,
                may_delegate: #may_delegate,
                pace: #pace,
                merges: &[#(#merges),*],
            };
            #call
        }

        impl ::codelet::__private::Item for #name {
            const FUNCTIONS: &'static [::codelet::__private::Function] =
                &[<Self as ::codelet::Kernel>::FUNCTION];
            const SIGNATURES: &'static [::codelet::__private::signature::Signature] = &[#signature];
        }
    })
}

/// `(a, (b, ()))`.
fn pairs(items: impl DoubleEndedIterator<Item = TokenStream>) -> TokenStream {
    items.rfold(quote!(()), |rest, item| quote!((#item, #rest)))
}

fn task(parameters: &[(Ident, Role)], values: &[&Ident]) -> TokenStream {
    let (inputs, uses): (Vec<_>, Vec<_>) =
        parameters.iter().filter_map(|(name, role)| role.in_task(name)).unzip();
    let uses: Vec<_> = uses.into_iter().flatten().collect();
    let (item, is_list) = (quote!(::codelet::__private::Use), |(_, role): &(_, Role)| {
        matches!(role, Role::Data { handle: Handle::List, .. })
    });
    // Named where it can be: an `impl` depends on the arguments, so one wrong type is three errors.
    let iterator = if parameters.iter().any(is_list) {
        quote!(impl Iterator<Item = #item>)
    } else {
        let chain = |head, _| quote!(::core::iter::Chain<#head, ::core::array::IntoIter<#item, 1>>);
        uses.iter().fold(quote!(::core::iter::Empty<#item>), chain)
    };
    let arguments = pairs(values.iter().map(|name| quote!(::codelet::Arg::argument(#name))));
    quote! {
        fn task(
            #(#inputs),*
        ) -> ::codelet::Call<Self, #iterator> {
            ::codelet::Call::new(#arguments, ::core::iter::empty() #(.chain(#uses))*)
        }
    }
}

/// Calls the kernel, and makes a `Later` of what it returns.
fn invoke(
    kernel: &Ident,
    parameters: &[(Ident, Role)],
    output: &Output,
    frame: &Ident,
) -> TokenStream {
    let arguments = parameters.iter().map(|(name, role)| match role {
        Role::Context => quote!(&mut #frame.context),
        Role::Frame => quote!(#frame),
        _ => quote!(#name),
    });
    let (call, result) = (quote!(#kernel(#(#arguments),*)), &output.value);
    let [value, cause] =
        ["value", "cause"].map(|name| Ident::new(name, Span::mixed_site().located_at(output.span)));
    let later = quote!(::codelet::Later::<#result>::from(#value));
    match (output.is_fallible, output.returns || output.is_later) {
        (true, _) => {
            // At the return type, for an error that is not `Display`.
            let shown = quote_spanned!(output.span=> &#cause);
            quote!(match #call { Ok(#value) => #later, Err(#cause) => #frame.fail(#shown) })
        }
        (false, true) => quote!({ let #value = #call; #later }),
        (false, false) => quote!({ #call; ::codelet::Later::from(()) }),
    }
}
