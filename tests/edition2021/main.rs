//! The hygiene tests again, in edition 2021 and with no dependency called `collapse_runtime`.

use renamed as runtime;

#[rustfmt::skip] // The editions format imports differently.
#[path = "../tests/shapes/hygiene.rs"]
mod hygiene;
