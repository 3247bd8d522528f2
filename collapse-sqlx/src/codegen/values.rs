//! The bound values of a call. They are kept as sqlx encodes them, so they need no `Hash` or `Clone`,
//! and two keys are equal only if the server could not tell them apart.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use smallvec::SmallVec;
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::postgres::{PgArgumentBuffer, PgArguments, PgHasArrayType, PgTypeInfo};
use sqlx::{Arguments, Encode, Postgres, Type};

#[diagnostic::on_unimplemented(
    message = "`#[sql_collapser]` sends each parameter's values as an array, but `{Self}` has no PostgreSQL array type",
    label = "this value cannot be batched",
    note = "for a type of your own, derive `sqlx::Type` or implement `PgHasArrayType`",
    note = "for a list, or for another database, write a batch function and use `#[request_collapser]`"
)]
pub trait BatchableValue: Sized {
    fn check(self) -> Checked<Self>;
}

#[diagnostic::do_not_recommend]
impl<'q, T> BatchableValue for T
where
    T: Encode<'q, Postgres> + Type<Postgres> + PgHasArrayType,
{
    fn check(self) -> Checked<Self> {
        Checked {
            value: self,
            add: Values::add,
        }
    }
}

/// A value that can be batched. Functions that take one need no bound, which errors would quote.
#[derive(Debug)]
pub struct Checked<T> {
    value: T,
    add: fn(&mut Values, &T),
}

impl<T> Checked<T> {
    pub(super) fn add_to(self, values: &mut Values) -> T {
        (self.add)(values, &self.value);
        self.value
    }
}

#[derive(Clone, Debug)]
pub(super) struct ValueType {
    pub(super) element: PgTypeInfo,
    pub(super) array: fn() -> PgTypeInfo,
}

impl PartialEq for ValueType {
    fn eq(&self, other: &Self) -> bool {
        self.element.type_eq(&other.element)
    }
}

pub(super) type ValueTypes = SmallVec<[ValueType; 2]>;

/// The length of each value, or `None` for NULL.
type Lengths = SmallVec<[Option<usize>; 2]>;

/// The values that have been bound so far.
#[derive(Debug, Default)]
pub(super) struct Values {
    pub(super) types: ValueTypes,
    buffer: PgArgumentBuffer,
    lengths: Lengths,
    has_failed: bool,
}

impl Values {
    fn add<'q, T>(&mut self, value: &T)
    where
        T: Encode<'q, Postgres> + Type<Postgres> + PgHasArrayType,
    {
        self.types.push(ValueType {
            element: value.produces().unwrap_or_else(T::type_info),
            array: T::array_type_info,
        });
        let start = self.buffer.len();
        match value.encode_by_ref(&mut self.buffer) {
            Ok(IsNull::No) => self.lengths.push(Some(self.buffer.len() - start)),
            Ok(IsNull::Yes) => self.lengths.push(None),
            Err(_) => self.has_failed = true,
        }
    }

    /// `None` if a value could not be encoded.
    pub(super) fn into_key(mut self) -> Option<(Key, ValueTypes)> {
        // A batch learns from its arrays how many keys it has, so it needs at least one.
        if self.types.is_empty() {
            self.add(&true);
        }
        let key = Key {
            bytes: SmallVec::from_slice(&self.buffer),
            lengths: self.lengths,
            serial: 0,
        };
        (!self.has_failed).then_some((key, self.types))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    /// All the values, end to end.
    bytes: SmallVec<[u8; 24]>,
    lengths: Lengths,
    /// Not 0 in a key that must equal no other.
    serial: u64,
}

impl Key {
    pub(super) fn make_unique(&mut self) {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        self.serial = NEXT.fetch_add(1, Relaxed);
    }

    fn value<'a>(&'a self, index: usize, ty: &'a ValueType) -> Encoded<'a> {
        let start: usize = self.lengths[..index].iter().flatten().sum();
        let bytes = self.lengths[index].map(|length| &self.bytes[start..start + length]);
        Encoded { bytes, ty }
    }

    /// The arguments of the user's statement.
    pub(super) fn arguments(&self, types: &[ValueType]) -> sqlx::Result<PgArguments> {
        let values = types.iter().enumerate();
        arguments(values.map(|(index, ty)| self.value(index, ty)))
    }
}

/// The arguments of a batch: an array for each parameter.
pub(super) fn arrays(keys: &[Key], types: &[ValueType]) -> sqlx::Result<PgArguments> {
    arguments(types.iter().enumerate().map(|(index, ty)| Array {
        elements: keys.iter().map(|key| key.value(index, ty)).collect(),
        ty,
    }))
}

fn arguments<'q, T>(values: impl Iterator<Item = T>) -> sqlx::Result<PgArguments>
where
    T: Encode<'q, Postgres> + Type<Postgres>,
{
    let mut arguments = PgArguments::default();
    for value in values {
        arguments.add(value).map_err(sqlx::Error::Encode)?;
    }
    Ok(arguments)
}

struct Encoded<'a> {
    bytes: Option<&'a [u8]>,
    ty: &'a ValueType,
}

impl Encode<'_, Postgres> for Encoded<'_> {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        Encode::<Postgres>::encode_by_ref(&self.bytes, buffer)
    }

    fn produces(&self) -> Option<PgTypeInfo> {
        Some(self.ty.element.clone())
    }
}

struct Array<'a> {
    elements: Vec<Encoded<'a>>,
    ty: &'a ValueType,
}

impl Encode<'_, Postgres> for Array<'_> {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        self.elements.encode_by_ref(buffer)
    }

    fn produces(&self) -> Option<PgTypeInfo> {
        Some((self.ty.array)())
    }
}

// sqlx requires these impls, but takes the type from `produces`.

impl Type<Postgres> for Encoded<'_> {
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_name("unknown")
    }
}

impl Type<Postgres> for Array<'_> {
    fn type_info() -> PgTypeInfo {
        Encoded::type_info()
    }
}
