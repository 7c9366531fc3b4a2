//! Structs as lines of a key, a space and a value.
//!
//! A reader skips the keys, the words and the last fields that it does not know, as a newer writer may add any of them.

use std::str::FromStr;

pub trait Value: Sized {
    /// `None` leaves the line out.
    fn print(&self) -> Option<String>;

    fn parse(text: &str) -> Option<Self>;
}

/// Declares a struct that prints as lines, and parses from them. The lines of a last field `..name` come first.
macro_rules! keys {
    ($(#[$doc:meta])* $name:ident {
        $($(#[$field_doc:meta])* $field:ident $(as $key:ident)?: $ty:ty,)*
        $(..$inner:ident: $inner_ty:ty)?
    }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct $name {
            $(pub $inner: $inner_ty,)?
            $($(#[$field_doc])* pub $field: $ty,)*
        }

        impl $name {
            /// A field whose key is missing has its type's default.
            pub fn parse(text: &str) -> Self {
                let find = |key| text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
                Self {
                    $($inner: <$inner_ty>::parse(text),)?
                    $($field: find([$(stringify!($key),)? stringify!($field)][0])
                        .and_then($crate::keys::Value::parse)
                        .unwrap_or_default(),)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                $(self.$inner.fmt(f)?;)?
                $(if let Some(value) = $crate::keys::Value::print(&self.$field) {
                    writeln!(f, "{} {}", [$(stringify!($key),)? stringify!($field)][0], $crate::text::line(&value))?;
                })*
                Ok(())
            }
        }
    };
}

/// Declares enums whose values are words. The first also stands for any that is not known.
macro_rules! words {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident $word:literal),* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub enum $name {
            #[default]
            $($variant),*
        }

        impl $crate::keys::Value for $name {
            fn print(&self) -> Option<String> {
                Some(match self { $(Self::$variant => $word),* }.into())
            }

            fn parse(text: &str) -> Option<Self> {
                Some(match text.split(' ').next()? { $($word => Self::$variant,)* _ => Self::default() })
            }
        }
    )*};
}

pub(crate) use {keys, words};

/// Implements `Value` by two expressions.
macro_rules! values {
    ($($ty:ty: |$value:ident| $print:expr, |$text:ident| $parse:expr;)*) => {$(
        impl Value for $ty {
            fn print(&self) -> Option<String> {
                let $value = self;
                $print
            }

            fn parse($text: &str) -> Option<Self> {
                $parse
            }
        }
    )*};
}

values! {
    String: |text| Some(text.clone()), |text| Some(text.into());
    bool: |flag| Some(if *flag { "yes" } else { "no" }.into()), |text| Some(first::<String>(text)? == "yes");
    u32: |number| Some(number.to_string()), |text| first(text);
    u64: |number| Some(number.to_string()), |text| first(text);
    [u32; 3]: |axes| axes.to_vec().print(), |text| Vec::parse(text)?.first_chunk().copied();
    (String, u64): |pair| Some(format!("{}={}", pair.0, pair.1)), |text| text.split_once('=').and_then(|(name, number)| Some((name.into(), first(number)?)));
    spirv::Capability: |capability| Some(format!("{capability:?}")), |text| first(text);
}

fn first<T: FromStr>(text: &str) -> Option<T> {
    text.split(' ').next()?.parse().ok()
}

impl<T: Value> Value for Option<T> {
    fn print(&self) -> Option<String> {
        self.as_ref()?.print()
    }

    fn parse(text: &str) -> Option<Self> {
        Some(T::parse(text))
    }
}

impl<T: Value> Value for Vec<T> {
    fn print(&self) -> Option<String> {
        (!self.is_empty()).then(|| self.iter().filter_map(T::print).collect::<Vec<_>>().join(" "))
    }

    fn parse(text: &str) -> Option<Self> {
        Some(text.split(' ').filter_map(T::parse).collect())
    }
}
