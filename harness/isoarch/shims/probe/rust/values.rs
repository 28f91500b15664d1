//! The types that can be hashed as inputs, and those that can take another side's value.

use crate::{Event, Inputs};
use std::num::Wrapping;
use std::ops::Range;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A longer slice is not hashed, as that would be done at each call on it.
const LONGEST: usize = 256;

pub trait Input {
    fn see(&self, inputs: &mut Inputs);
}

pub trait Value {
    fn probe(&mut self, event: &mut Event);
}

impl<T: ?Sized> Input for T {
    default fn see(&self, inputs: &mut Inputs) {
        // What has no size may still be a handle, unless it is a function.
        inputs.unseen |= std::mem::size_of_val(self) != 0 || std::mem::needs_drop::<T>();
    }
}

impl<T: ?Sized> Value for T {
    default fn probe(&mut self, _: &mut Event) {}
}

macro_rules! numbers {
    ($($type:ty, $sort:expr, $family:expr, $to:expr, $from:expr;)*) => {$(
        impl Input for $type {
            fn see(&self, inputs: &mut Inputs) {
                inputs.add($to(*self));
                inputs.has_an_i8 |= $sort == b'i' && std::mem::size_of::<$type>() == 1;
            }
        }
        impl Value for $type {
            fn probe(&mut self, event: &mut Event) {
                let bits = 8 * std::mem::size_of::<$type>() as u32;
                *self = $from(event.next($sort, bits, $family, $to(*self)));
            }
        }
    )*};
}

macro_rules! integers {
    ($($type:ty, $sort:expr, $family:expr;)*) => {
        numbers!($($type, $sort, $family, |n| n as u64, |n| n as $type;)*);
    };
}

integers!(u8, b'u', 1; u16, b'u', 2; u32, b'u', 3; u64, b'u', 4; usize, b'u', 5;);
integers!(i16, b'i', 6; i32, b'i', 7; i64, b'i', 8; isize, b'i', 9;);
numbers!(
    // A c_char is the same byte everywhere, until it is widened.
    i8, b'i', 10, |n| n as u8 as u64, |n| n as i8;
    bool, b't', 0, |n| n as u64, |n| n != 0;
    char, b'u', 11, |n| n as u64, |n| char::from_u32(n as u32).unwrap_or_default();
    f32, b'f', 1, |n: f32| n.to_bits() as u64, |n| f32::from_bits(n as u32);
    f64, b'f', 2, f64::to_bits, f64::from_bits;
);

macro_rules! inputs {
    ($([$($generics:tt)*] $type:ty, |$x:ident, $inputs:ident| $body:expr;)*) => {$(
        impl<$($generics)*> Input for $type {
            fn see(&self, $inputs: &mut Inputs) {
                let $x = self;
                $body;
            }
        }
    )*};
}

inputs!(
    [T: ?Sized] &T, |x, inputs| T::see(x, inputs);
    [T: ?Sized] &mut T, |x, inputs| T::see(x, inputs);
    [T: ?Sized] Box<T>, |x, inputs| T::see(x, inputs);
    [T: ?Sized] *const T, |_x, inputs| (inputs.unseen, inputs.is_an_address) = (true, true);
    [T: ?Sized] *mut T, |x, inputs| x.cast_const().see(inputs);
    [T] Wrapping<T>, |x, inputs| x.0.see(inputs);
    [T] Option<T>, |x, inputs| x.as_slice().see(inputs);
    [T, E] Result<T, E>, |x, inputs| x.as_ref().ok().see(inputs);
    [T] Range<T>, |x, inputs| (&x.start, &x.end).see(inputs);
    [T] Vec<T>, |x, inputs| x[..].see(inputs);
    [T, const N: usize] [T; N], |x, inputs| x[..].see(inputs);
    [A, B] (A, B), |x, inputs| (x.0.see(inputs), x.1.see(inputs));
    [A, B, C] (A, B, C), |x, inputs| (&x.0, (&x.1, &x.2)).see(inputs);
    [] str, |x, inputs| x.as_bytes().see(inputs);
    [] String, |x, inputs| x.as_bytes().see(inputs);
    [] u128, |x, inputs| (*x as u64, (x >> 64) as u64).see(inputs);
    [] i128, |x, inputs| (*x as u128).see(inputs);
    [] Duration, |x, inputs| x.as_nanos().see(inputs);
    [] SystemTime, |x, inputs| x.duration_since(UNIX_EPOCH).see(inputs);
    [T] [T], |x, inputs| if x.len() > LONGEST {
        inputs.unseen = true
    } else {
        inputs.add(x.len() as u64);
        x.iter().for_each(|each| T::see(each, inputs))
    };
);

macro_rules! values {
    ($([$($generics:tt)*] $type:ty, |$x:ident, $event:ident| $body:expr;)*) => {$(
        impl<$($generics)*> Value for $type {
            fn probe(&mut self, $event: &mut Event) {
                let $x = self;
                $body;
            }
        }
    )*};
}

values!(
    [T] Wrapping<T>, |x, event| x.0.probe(event);
    [T, E] Result<T, E>, |x, event| x.iter_mut().for_each(|each| T::probe(each, event));
    [A, B] (A, B), |x, event| (x.0.probe(event), x.1.probe(event));
    [T, const N: usize] [T; N], |x, event| x[..].probe(event);
    // Where it goes by turn, a None says only that the data differ.
    [T] Option<T>, |x, event| {
        if event.key.is_some() && event.next(b's', 8, 0, x.is_some() as u64) == 0 {
            *x = None
        }
        x.iter_mut().for_each(|each| T::probe(each, event))
    };
    [] u128, |x, event| {
        let mut halves = (*x as u64, (*x >> 64) as u64);
        halves.probe(event);
        *x = halves.0 as u128 | (halves.1 as u128) << 64
    };
    [] Duration, |x, event| if let Ok(nanoseconds) = x.as_nanos().try_into() {
        *x = Duration::from_nanos(event.next(b'u', 64, 12, nanoseconds))
    };
    [] SystemTime, |x, event| if let Ok(since) = x.duration_since(UNIX_EPOCH) {
        *x = UNIX_EPOCH + Duration::from_nanos(event.next(b'd', 64, 0, since.as_nanos() as u64))
    };
    [] [u8], |x, event| for chunk in x.chunks_mut(8) {
        let (mut all, count) = ([0; 8], chunk.len());
        all[..count].copy_from_slice(chunk);
        let given = event.next(b'b', 8 * count as u32, count as u64, u64::from_le_bytes(all));
        chunk.copy_from_slice(&given.to_le_bytes()[..count])
    };
);

impl<T> Value for [T] {
    default fn probe(&mut self, event: &mut Event) {
        self.iter_mut().for_each(|each| T::probe(each, event))
    }
}

/// Memory that is taken for other numbers. It may be read-only, so a copy stands for it.
macro_rules! views {
    ($($type:ty),*) => {values!($([] &[$type], |x, event| if event.key.is_none() {
        let mut copy = x.to_vec();
        copy[..].probe(event);
        if copy.iter().zip(*x).any(|(a, b)| a.to_ne_bytes() != b.to_ne_bytes()) {
            *x = copy.leak()
        }
    };)*);};
}

views!(u8, u16, u32, u64, i16, i32, i64, f32, f64);
