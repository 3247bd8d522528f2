//! What the spelling of a type shows. Everything else about it is left to the runtime's traits.

use syn::{GenericArgument, Generics, Path, PathArguments, Type};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Passing {
    Value,
    Reference,
    /// `Option<&T>`
    OptionalReference,
    /// `&mut T`, alone or in an `Option`.
    Mutable,
}

impl Passing {
    pub(crate) fn of(ty: &Type) -> Self {
        match ty {
            Type::Group(group) => Self::of(&group.elem),
            Type::Paren(paren) => Self::of(&paren.elem),
            Type::Reference(reference) if reference.mutability.is_some() => Self::Mutable,
            Type::Reference(_) => Self::Reference,
            Type::Path(outer) => {
                let name = outer
                    .path
                    .segments
                    .last()
                    .map(|segment| segment.ident.to_string());
                let inner = first_type_argument(&outer.path).map(Self::of);
                match (name.as_deref(), inner) {
                    (Some("Option"), Some(Self::Reference)) => Self::OptionalReference,
                    (Some("Option" | "Pin"), Some(Self::Mutable)) => Self::Mutable,
                    _ => Self::Value,
                }
            }
            _ => Self::Value,
        }
    }
}

/// Whether a type has a lifetime other than `'static`, and so cannot be stored as it is. An alias
/// cannot hide one, because an `async fn` must write even an elided lifetime as `'_`.
pub(crate) fn borrows(ty: &Type) -> bool {
    match ty {
        Type::Array(array) => borrows(&array.elem),
        Type::Group(group) => borrows(&group.elem),
        Type::Paren(paren) => borrows(&paren.elem),
        Type::Slice(slice) => borrows(&slice.elem),
        Type::Tuple(tuple) => tuple.elems.iter().any(borrows),
        Type::Reference(reference) => {
            let lifetime = reference.lifetime.as_ref();
            lifetime.is_none_or(|lifetime| lifetime.ident != "static")
        }
        Type::Path(outer) => arguments(&outer.path).any(|argument| match argument {
            GenericArgument::Lifetime(lifetime) => lifetime.ident != "static",
            GenericArgument::Type(inner) => borrows(inner),
            _ => false,
        }),
        _ => false,
    }
}

/// The `T` of `&T` or `Option<&T>`.
pub(crate) fn referent(ty: &Type) -> Option<&Type> {
    match ty {
        Type::Group(group) => referent(&group.elem),
        Type::Paren(paren) => referent(&paren.elem),
        Type::Reference(reference) => Some(&reference.elem),
        Type::Path(outer) if Passing::of(ty) == Passing::OptionalReference => {
            first_type_argument(&outer.path).and_then(referent)
        }
        _ => None,
    }
}

pub(super) fn first_type_argument(path: &Path) -> Option<&Type> {
    arguments(path).find_map(|argument| match argument {
        GenericArgument::Type(inner) => Some(inner),
        _ => None,
    })
}

pub(super) fn arguments(path: &Path) -> impl Iterator<Item = &GenericArgument> {
    let bracketed = path
        .segments
        .last()
        .and_then(|segment| match &segment.arguments {
            PathArguments::AngleBracketed(bracketed) => Some(&bracketed.args),
            _ => None,
        });
    bracketed.into_iter().flatten()
}

/// The parts of `ty` that each caller fills with a type of its choice: an `impl Trait`, a
/// `dyn Trait`, or a path that starts with one of the function's type parameters.
pub(crate) fn open_parts<'a>(ty: &'a mut Type, generics: &Generics) -> Vec<&'a mut Type> {
    let is_open = match &*ty {
        Type::ImplTrait(_) | Type::TraitObject(_) => true,
        Type::Paren(paren) => matches!(*paren.elem, Type::ImplTrait(_)),
        Type::Path(path) => {
            let first = path.path.segments.first().map(|first| &first.ident);
            generics.type_params().any(|it| Some(&it.ident) == first)
        }
        _ => false,
    };
    if is_open {
        return vec![ty];
    }
    let inner: Vec<&mut Type> = match ty {
        Type::Array(array) => vec![&mut array.elem],
        Type::Group(group) => vec![&mut group.elem],
        Type::Paren(paren) => vec![&mut paren.elem],
        Type::Reference(reference) => vec![&mut reference.elem],
        Type::Slice(slice) => vec![&mut slice.elem],
        Type::Tuple(tuple) => tuple.elems.iter_mut().collect(),
        Type::Path(outer) => {
            let qualifier = outer.qself.iter_mut().map(|qself| &mut *qself.ty);
            qualifier.chain(type_arguments(&mut outer.path)).collect()
        }
        _ => Vec::new(),
    };
    let inner = inner.into_iter();
    inner
        .flat_map(|inner| open_parts(inner, generics))
        .collect()
}

fn type_arguments(path: &mut Path) -> impl Iterator<Item = &mut Type> {
    let segments = path.segments.iter_mut();
    let lists = segments.filter_map(|segment| match &mut segment.arguments {
        PathArguments::AngleBracketed(bracketed) => Some(&mut bracketed.args),
        _ => None,
    });
    lists.flatten().filter_map(|argument| match argument {
        GenericArgument::Type(inner) => Some(inner),
        _ => None,
    })
}
