//! Declaring settings: a key's name, type, default, range and help stand in one place.

use super::{Read, Reader};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Field {
    pub key: &'static str,
    pub default: &'static str,
    pub help: &'static str,
}

/// A value that is read from some keys. [`settings!`](crate::settings!) implements it.
pub trait KeyGroup: Sized {
    fn fields() -> Vec<Field>;

    fn read(reader: &Reader) -> Read<Self>;

    /// With every key at its default.
    fn defaults() -> Self {
        Self::read(&Reader::new(Vec::new(), Self::fields())).expect("the defaults are valid")
    }
}

/// A value that is put together from several keys, such as an enum whose variants have their own.
pub trait Derived: Sized {
    type Keys: KeyGroup;

    fn derive(keys: Self::Keys, reader: &Reader) -> Read<Self>;
}

impl<T: Derived> KeyGroup for T {
    fn fields() -> Vec<Field> {
        T::Keys::fields()
    }

    fn read(reader: &Reader) -> Read<Self> {
        T::derive(T::Keys::read(reader)?, reader)
    }
}

/// Declares structs of settings. A field's doc comment is its help, and its name is its key unless
/// `as` gives another. A field without a default is itself a [`KeyGroup`]. `check` names a method
/// for the rules that tie keys together.
///
/// ```text
/// pub struct Saving {
///     /// How many checkpoints are kept.
///     pub keep as "checkpoint.keep": usize = "3", whole(2..=100);
///     pub stop: Stop;
/// } check check_rules;
/// ```
#[macro_export]
macro_rules! settings {
    ($(
        $(#[$meta:meta])* $vis:vis struct $name:ident {$(
            $(#[doc = $help:literal])*
            $field_vis:vis $field:ident $(as $key:literal)?: $type:ty
                $(= $default:literal, $parse:expr)?;
        )*} $(check $check:ident)?;
    )*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        $vis struct $name {
            $($(#[doc = $help])* $field_vis $field: $type,)*
        }

        impl $crate::settings::KeyGroup for $name {
            fn fields() -> Vec<$crate::settings::Field> {
                [$($crate::settings!(
                    @fields $type, [$($key,)? stringify!($field)][0], concat!($($help),*)
                    $(, $default)?
                )),*].concat()
            }

            fn read(reader: &$crate::settings::Reader) -> $crate::settings::Read<Self> {
                let value = Self {$($field: $crate::settings!(
                    @read reader, [$($key,)? stringify!($field)][0] $(, $default, $parse)?
                )?),*};
                $(value.$check(reader)?;)?
                Ok(value)
            }
        }
    )*};
    (@fields $type:ty, $key:expr, $help:expr) => {
        <$type as $crate::settings::KeyGroup>::fields()
    };
    (@fields $type:ty, $key:expr, $help:expr, $default:literal) => {
        vec![$crate::settings::Field { key: $key, default: $default, help: $help.trim_start() }]
    };
    (@read $reader:ident, $key:expr) => {
        $crate::settings::KeyGroup::read($reader)
    };
    (@read $reader:ident, $key:expr, $default:literal, $parse:expr) => {
        $reader.get($key, $default, $parse)
    };
}
