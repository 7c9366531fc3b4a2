//! How fields lie in a message. Decoding borrows from the message, and encoding never copies bulk data.

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the 9P message ends too soon")]
    Short,
    #[error("the 9P message has bytes left over")]
    Long,
    #[error("a string in the 9P message is not UTF-8")]
    NotUtf8,
    #[error("9P messages of type {0} are not supported")]
    UnknownType(u8),
}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        let errno = if matches!(error, DecodeError::UnknownType(_)) { libc::EOPNOTSUPP } else { libc::EPROTO };
        Self::new(errno, error.to_string())
    }
}

/// What every message starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// Of the whole message.
    pub size: u32,
    pub kind: u8,
    pub tag: u16,
}

impl Header {
    pub const LEN: usize = 7;

    pub fn parse([a, b, c, d, kind, low, high]: [u8; Self::LEN]) -> Self {
        Self { size: u32::from_le_bytes([a, b, c, d]), kind, tag: u16::from_le_bytes([low, high]) }
    }

    pub fn body_len(self) -> usize {
        (self.size as usize).saturating_sub(Self::LEN)
    }
}

/// An encoded message: `head`, and then `tail`.
#[derive(Debug, Default)]
pub struct Frame<'a> {
    pub head: Vec<u8>,
    pub tail: &'a [u8],
}

impl<'a> Frame<'a> {
    pub(crate) fn message(kind: u8, tag: u16, body: impl FnOnce(&mut Self)) -> Self {
        let mut frame = Self { head: Vec::with_capacity(64), tail: &[] };
        frame.put(&0u32).put(&kind).put(&tag);
        body(&mut frame);
        let size = frame.size() as u32;
        frame.head[..4].copy_from_slice(&size.to_le_bytes());
        frame
    }

    pub fn size(&self) -> usize {
        self.head.len() + self.tail.len()
    }

    pub(crate) fn put(&mut self, field: &impl Field<'a>) -> &mut Self {
        field.put(self);
        self
    }
}

/// The part of a message that is still to be decoded.
pub(crate) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn get<T: Field<'a>>(&mut self) -> Result<T, DecodeError> {
        T::get(self)
    }

    fn take(&mut self, len: usize) -> Result<&'a [u8], DecodeError> {
        self.0.split_off(..len).ok_or(DecodeError::Short)
    }

    pub fn finish<T>(self, value: T) -> Result<T, DecodeError> {
        if self.0.is_empty() { Ok(value) } else { Err(DecodeError::Long) }
    }
}

pub(crate) trait Field<'a>: Sized {
    fn get(input: &mut Input<'a>) -> Result<Self, DecodeError>;

    fn put(&self, frame: &mut Frame<'a>);
}

macro_rules! integer_fields {
    ($($integer:ty),*) => {$(
        impl<'a> Field<'a> for $integer {
            fn get(input: &mut Input<'a>) -> Result<Self, DecodeError> {
                let (bytes, rest) = input.0.split_first_chunk().ok_or(DecodeError::Short)?;
                input.0 = rest;
                Ok(Self::from_le_bytes(*bytes))
            }

            fn put(&self, frame: &mut Frame<'a>) {
                frame.head.extend_from_slice(&self.to_le_bytes());
            }
        }
    )*};
}

integer_fields!(u8, u16, u32, u64);

/// A string too long for its 16-bit count is cut.
impl<'a> Field<'a> for &'a str {
    fn get(input: &mut Input<'a>) -> Result<Self, DecodeError> {
        let len: u16 = input.get()?;
        str::from_utf8(input.take(len.into())?).map_err(|_| DecodeError::NotUtf8)
    }

    fn put(&self, frame: &mut Frame<'a>) {
        let text = clip(self, u16::MAX.into());
        frame.put(&(text.len() as u16)).head.extend_from_slice(text.as_bytes());
    }
}

/// The longest start of `text` that fits in `len` bytes.
pub fn clip(text: &str, len: usize) -> &str {
    (0..=len.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// A last field that only some dialects send.
impl<'a, T: Field<'a>> Field<'a> for Option<T> {
    fn get(input: &mut Input<'a>) -> Result<Self, DecodeError> {
        (!input.0.is_empty()).then(|| input.get()).transpose()
    }

    fn put(&self, frame: &mut Frame<'a>) {
        if let Some(field) = self {
            frame.put(field);
        }
    }
}

impl<'a, T: Field<'a>> Field<'a> for Vec<T> {
    fn get(input: &mut Input<'a>) -> Result<Self, DecodeError> {
        (0..input.get::<u16>()?).map(|_| input.get()).collect()
    }

    fn put(&self, frame: &mut Frame<'a>) {
        frame.put(&(self.len() as u16));
        self.iter().for_each(|item| item.put(frame));
    }
}

impl<'a, const N: usize> Field<'a> for [u64; N] {
    fn get(input: &mut Input<'a>) -> Result<Self, DecodeError> {
        let mut words = [0; N];
        for word in &mut words {
            *word = input.get()?;
        }
        Ok(words)
    }

    fn put(&self, frame: &mut Frame<'a>) {
        self.iter().for_each(|word| word.put(frame));
    }
}

impl<'a, const N: usize> Field<'a> for [u8; N] {
    fn get(input: &mut Input<'a>) -> Result<Self, DecodeError> {
        input.take(N)?.try_into().map_err(|_| DecodeError::Short)
    }

    fn put(&self, frame: &mut Frame<'a>) {
        frame.head.extend_from_slice(self);
    }
}

/// Counted bytes at the end of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Payload<'a>(pub &'a [u8]);

impl<'a> Field<'a> for Payload<'a> {
    fn get(input: &mut Input<'a>) -> Result<Self, DecodeError> {
        let len: u32 = input.get()?;
        input.take(len as usize).map(Self)
    }

    fn put(&self, frame: &mut Frame<'a>) {
        frame.put(&(self.0.len() as u32)).tail = self.0;
    }
}

/// Declares a struct whose fields lie in a message in the order given.
macro_rules! record {
    ($(#[$doc:meta])* $name:ident $(<$life:lifetime>)? { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct $name $(<$life>)? { $($(#[$field_doc])* pub $field: $type,)* }

        impl<'a> $crate::ninep::codec::Field<'a> for $name $(<$life>)? {
            fn get(input: &mut $crate::ninep::codec::Input<'a>) -> Result<Self, $crate::ninep::DecodeError> {
                Ok(Self { $($field: input.get()?,)* })
            }

            fn put(&self, frame: &mut $crate::ninep::Frame<'a>) {
                $(frame.put(&self.$field);)*
            }
        }
    };
}

/// Declares an enum of messages, each with its type number and its fields in order.
macro_rules! messages {
    ($(#[$doc:meta])* $name:ident { $($kind:literal $variant:ident $({ $($field:ident: $type:ty),* })?,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum $name<'a> { $($variant $({ $($field: $type),* })?,)* }

        impl<'a> $name<'a> {
            /// Decodes what follows a header of this `kind`.
            pub fn decode(kind: u8, body: &'a [u8]) -> Result<Self, $crate::ninep::DecodeError> {
                let mut input = $crate::ninep::codec::Input(body);
                let message = match kind {
                    $($kind => Self::$variant $({ $($field: input.get()?),* })?,)*
                    _ => return Err($crate::ninep::DecodeError::UnknownType(kind)),
                };
                input.finish(message)
            }

            pub fn encode(&self, tag: u16) -> $crate::ninep::Frame<'a> {
                match self {
                    $(Self::$variant $({ $($field),* })? => $crate::ninep::Frame::message($kind, tag, |_frame| {
                        $($(_frame.put($field);)*)?
                    }),)*
                }
            }
        }
    };
}

pub(crate) use {messages, record};
