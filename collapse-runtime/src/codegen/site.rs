//! The `static` that the attribute leaves in each annotated function.

use std::any::{TypeId, type_name};
use std::sync::OnceLock;

use crate::function::{Function, Options, Partition};
use crate::{read, registry};

/// A `static` is shared by all instantiations of a generic function, so this is a list of them.
pub struct Site<P: 'static = read::Partition>(OnceLock<Box<Instantiation<P>>>);

pub type FlightSite = Site<read::flight::Partition>;

struct Instantiation<P: 'static> {
    marker: TypeId,
    function: &'static Function<P>,
    next: Site<P>,
}

impl<P: Partition> Site<P> {
    #[expect(clippy::new_without_default, reason = "it only ever fills a `static`")]
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// `Marker` is a closure written in the function. Its type differs with `Self` and with every
    /// generic argument, and its name is the function's path.
    #[inline]
    pub fn function<Marker: Copy>(
        &self,
        _: Marker,
        options: &'static Options,
    ) -> &'static Function<P> {
        self.find(typeid::of::<Marker>(), type_name::<Marker>(), options)
    }

    #[inline]
    fn find(
        &self,
        marker: TypeId,
        marker_name: &'static str,
        options: &'static Options,
    ) -> &'static Function<P> {
        match self.0.get() {
            Some(first) if first.marker == marker => first.function,
            _ => self.find_or_insert(marker, marker_name, options),
        }
    }

    fn find_or_insert(
        &self,
        marker: TypeId,
        marker_name: &'static str,
        options: &'static Options,
    ) -> &'static Function<P> {
        let mut site = self;
        loop {
            let found = site.0.get_or_init(|| {
                let name = options
                    .name
                    .map_or_else(|| function_path(marker_name), str::to_owned);
                let function = Box::leak(Box::new(Function::new(&name, options)));
                registry::add_function(function);
                Box::new(Instantiation {
                    marker,
                    function,
                    next: Self::new(),
                })
            });
            if found.marker == marker {
                return found.function;
            }
            site = &found.next;
        }
    }
}

/// The path of the function that a closure is in, as it was written: without the erased lifetimes,
/// or the prefix with which bon's `#[builder]` renames a function, or the inner function that
/// `#[sql_collapser]` generates.
fn function_path(closure_name: &str) -> String {
    let inner = closure_name.find("::__collapsed_query");
    let path =
        closure_name[..inner.unwrap_or(closure_name.len())].trim_end_matches("::{{closure}}");
    path.replace("'_, ", "")
        .replace("<'_>", "")
        .replace("::__orig_", "::")
}
