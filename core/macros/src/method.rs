//! One method or constructor of an object: its service function, and the call that reaches it.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Error, FnArg, Ident, ImplItemFn, Path, Result, ReturnType, Type};

use crate::parameter::{self, Kind, Parameter};
use crate::signature;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Constructor,
    FallibleConstructor,
    Borrowing,
    Consuming,
}

pub struct Method {
    pub name: Ident,
    /// As errors give it: `Counter::add`.
    path: String,
    role: Role,
    /// Whether it takes `&self`.
    is_shared: bool,
    docs: Vec<Attribute>,
    conditions: Vec<Attribute>,
    parameters: Vec<Parameter>,
    output: Type,
}

/// Spells out `Self`, which means something else in the generated code.
struct NameSelf<'a>(&'a Path);

impl VisitMut for NameSelf<'_> {
    fn visit_path_mut(&mut self, path: &mut Path) {
        visit_mut::visit_path_mut(self, path);
        if path.segments.first().is_some_and(|segment| segment.ident == "Self") {
            let rest = std::mem::replace(path, self.0.clone()).segments.into_iter().skip(1);
            path.segments.extend(rest);
        }
    }
}

impl Method {
    /// `None` for a function that is neither a method nor a constructor.
    pub fn parse(
        function: &ImplItemFn,
        object: &Type,
        object_name: &Ident,
    ) -> Result<Option<Self>> {
        let mut signature = function.sig.clone();
        let receiver = signature.receiver().map(ToTokens::to_token_stream);
        NameSelf(&syn::parse_quote!(#object)).visit_signature_mut(&mut signature);
        let mut output = match &signature.output {
            ReturnType::Type(_, ty) => (**ty).clone(),
            ReturnType::Default => syn::parse_quote!(()),
        };
        let is_object =
            |ty: &Type| ty.to_token_stream().to_string() == object.to_token_stream().to_string();
        let is_shared =
            receiver.iter().flat_map(Clone::clone).all(|token| token.to_string() != "mut");
        let role = match receiver.as_ref().map(TokenStream::to_string) {
            Some(text) if text.contains(':') => {
                return Err(Error::new_spanned(
                    receiver,
                    "a method takes `&self`, `&mut self` or `self`",
                ));
            }
            Some(text) if text.starts_with('&') => Role::Borrowing,
            Some(_) => Role::Consuming,
            None if is_object(&output) => Role::Constructor,
            None if parameter::type_arguments(&output, "Result").take(1).any(is_object) => {
                Role::FallibleConstructor
            }
            None => return Ok(None),
        };
        parameter::check_plain(&signature, "a method")?;
        if receiver.is_none() {
            output = syn::parse_quote!(());
        } else if !matches!(Kind::of(&output), Kind::Value(_)) {
            let message = "a result leaves its owner, so it cannot borrow: return a value";
            return Err(Error::new_spanned(output, message));
        }

        let inputs = signature.inputs.iter().enumerate();
        let parameters: Vec<_> = (inputs.filter_map(|(index, input)| match input {
            FnArg::Typed(input) => Some(Parameter::new(index, input)),
            FnArg::Receiver(_) => None,
        }))
        .collect();
        let is_odd = |parameter: &&Parameter| {
            !matches!(parameter.kind, Kind::Value(_) | Kind::Read(_) | Kind::Text)
        };
        if let Some(parameter) = parameters.iter().find(is_odd) {
            let message = "a method borrows only `&[T]` and `&str`: pass this by value";
            return Err(Error::new_spanned(&parameter.written, message));
        }
        let attributes = |name| {
            function
                .attrs
                .iter()
                .filter(|attribute| attribute.path().is_ident(name))
                .cloned()
                .collect()
        };
        Ok(Some(Self {
            path: format!("{object_name}::{}", signature.ident),
            name: signature.ident,
            role,
            is_shared,
            docs: attributes("doc"),
            conditions: attributes("cfg"),
            parameters,
            output,
        }))
    }

    pub fn is_constructor(&self) -> bool {
        matches!(self.role, Role::Constructor | Role::FallibleConstructor)
    }

    /// The type that stands for it.
    fn marker(&self) -> Ident {
        format_ident!("__{}", self.name)
    }

    /// For generated code, so that an error in it points at the method.
    fn place(&self) -> Span {
        Span::call_site().located_at(self.name.span())
    }

    /// Its element of the function table.
    pub fn entry(&self) -> TokenStream {
        let (marker, conditions) = (self.marker(), &self.conditions);
        quote_spanned!(self.place()=> #(#conditions)* <#marker as ::codelet::__private::Method>::FUNCTION)
    }

    /// Its element of the object's signatures.
    pub fn signature(&self) -> TokenStream {
        let Self { docs, conditions, parameters, output, .. } = self;
        let forms = parameters.iter().map(|Parameter { name, kind, written }| match kind {
            Kind::Read(item) => (name, signature::data(written, "Buffer", "Read", item)),
            Kind::Text => (name, signature::text()),
            _ => (name, signature::value(written)),
        });
        let role = if self.is_constructor() { Role::Constructor } else { self.role };
        let marker = self.marker();
        let function =
            quote_spanned!(self.place()=> <#marker as ::codelet::__private::Method>::FUNCTION);
        let signature = signature::signature(function, docs, &format!("{role:?}"), forms, output);
        quote!(#(#conditions)* #signature)
    }

    fn slices(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| !matches!(parameter.kind, Kind::Value(_)))
    }

    pub fn service(&self, object: &Type) -> TokenStream {
        let Self { name, path, role, conditions, parameters, output, .. } = self;
        // Hygiene keeps these apart from the method's own parameters.
        let [target, slices, this] =
            ["target", "slices", "this"].map(|name| Ident::new(name, Span::mixed_site()));
        let (values, types) = parameter::values(parameters);
        let takes = self.slices().map(|Parameter { name, kind, .. }| match kind {
            Kind::Text => quote!(let #name = #slices.text()?;),
            _ => quote!(let #name = #slices.items()?;),
        });
        let names = parameters.iter().map(|parameter| &parameter.name);
        let body = match role {
            Role::Constructor => quote! {
                #target.create(#path, || Ok::<_, ::core::convert::Infallible>(<#object>::#name(#(#names),*)))
            },
            Role::FallibleConstructor => quote_spanned! {name.span()=>
                #target.create(#path, || <#object>::#name(#(#names),*))
            },
            Role::Borrowing if self.is_shared => quote! {
                #[allow(unused_imports)]
                use ::codelet::__private::Unsteady as _;
                #target.share(
                    ::codelet::__private::Steadiness::<#object>::IS_STEADY,
                    |#this: &#object| <#object>::#name(#this, #(#names),*),
                )
            },
            Role::Borrowing => {
                quote!(#target.with(|#this: &mut #object| <#object>::#name(#this, #(#names),*)))
            }
            Role::Consuming => {
                quote!(#target.take().map(|#this| <#object>::#name(#this, #(#names),*)))
            }
        };
        let admit = self.is_constructor().then(|| {
            quote! {
                fn admit(
                    #target: &mut ::codelet::__private::Target<'_>,
                ) -> ::core::result::Result<(), ::codelet::CallError> {
                    #target.reserve::<#object>()
                }
            }
        });
        let result = Kind::Value(output.clone());
        let kinds = parameters.iter().map(|parameter| &parameter.kind).chain([&result]);
        let fingerprint = parameter::fingerprint(&format!("{path} {role:?}"), kinds);
        let (marker, count) = (self.marker(), self.slices().count());
        let arguments =
            quote_spanned!(types.first().map_or(name.span(), |ty| ty.span())=> (#(#types,)*));

        quote_spanned! {self.place()=>
            #(#conditions)*
            enum #marker {}

            #(#conditions)*
            impl ::codelet::__private::Operation for #marker {
                const NAME: &'static str = #path;
                type Arguments = #arguments;
                type Output = #output;

                #admit

                #[inline]
                fn invoke(
                    #target: &mut ::codelet::__private::Target<'_>,
                    (#(#values,)*): Self::Arguments,
                    #[allow(unused)] mut #slices: ::codelet::__private::Slices<'_>,
                ) -> ::core::result::Result<#output, ::codelet::__private::Fault> {
                    #(#takes)*
                    #body
                }
            }

            #(#conditions)*
            impl ::codelet::__private::Method for #marker {
                const FUNCTION: ::codelet::__private::Function = ::codelet::__private::Function {
                    name: #path,
                    fingerprint: #fingerprint,
                    service: ::codelet::__private::Service::Method(&::codelet::__private::serve::<Self>()),
                };
                const SLICES: usize = #count;
                type Wire = #output;

                fn receive(wire: #output) -> ::core::result::Result<#output, ::codelet::CallError> {
                    ::core::result::Result::Ok(wire)
                }
            }
        }
    }

    /// What a caller passes, and how that is handed on.
    fn inputs(&self) -> (TokenStream, TokenStream) {
        let inputs = self.parameters.iter().map(|Parameter { name, kind, written }| match kind {
            Kind::Read(items) => quote!(#name: &(impl ::codelet::Lend<[#items]> + ?Sized)),
            Kind::Text => quote!(#name: &str),
            _ => quote!(#name: #written),
        });
        let values = parameter::values(&self.parameters).0;
        let slices = self.slices().map(|parameter| &parameter.name);
        (quote!(#(#inputs),*), quote!((#(#values,)*), &[#(::codelet::Lend::lend(#slices)),*]))
    }

    pub fn constructor(&self, handle: &Ident) -> TokenStream {
        let Self { path, conditions, .. } = self;
        let (name, marker) = (format_ident!("{}_on", self.name), self.marker());
        let (plane, (inputs, arguments)) = (Ident::new("plane", Span::mixed_site()), self.inputs());
        let about =
            format!("Has a plane run [`{path}`] and own the result. Calls may follow at once.");
        quote_spanned! {self.place()=>
            #[doc = #about]
            #(#conditions)*
            pub fn #name(#plane: impl AsRef<::codelet::Plane>, #inputs) -> #handle {
                #handle(::codelet::__private::RawHandle::create::<#marker>(#plane.as_ref(), #arguments))
            }
        }
    }

    pub fn call(&self) -> TokenStream {
        let Self { name, path, docs, conditions, output, .. } = self;
        let receiver = if self.role == Role::Consuming { quote!(self) } else { quote!(&self) };
        let (marker, (inputs, arguments)) = (self.marker(), self.inputs());
        let about = format!("\n\nHas the owner run [`{path}`].");
        quote_spanned! {self.place()=>
            #(#docs)*
            #[doc = #about]
            #(#conditions)*
            #[inline]
            pub fn #name(#receiver, #inputs) -> ::codelet::Pending<#output> {
                self.0.call::<#marker>(#arguments)
            }
        }
    }
}
