//! Probes for the order in which a hash table, a folder or a channel gives what it holds.

use crate::values::Input;
use crate::{begin, list, mix, Event, Inputs};
use std::cell::RefCell;
use std::collections::{hash_map as map, hash_set as set, BTreeMap, HashMap, HashSet, VecDeque};
use std::fmt::Debug;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::marker::PhantomData;
use std::mem::{size_of, transmute, transmute_copy, ManuallyDrop};
use std::{fs::ReadDir, sync::mpsc, vec};

/// How many of a site's orders are written out for the report, and how many keys of each.
const SPELLED: u64 = 256;
const SHOWN: usize = 8;

thread_local!(static COUNTS: RefCell<BTreeMap<u64, u64>> = RefCell::default());

fn count(what: u64) -> u64 {
    let next = |counts: &RefCell<BTreeMap<_, _>>| {
        *counts.borrow_mut().entry(what).and_modify(|n| *n += 1).or_insert(1)
    };
    COUNTS.try_with(next).unwrap_or(0)
}

/// Each test has a thread of its name, and counts for itself.
fn in_this_thread(site: u64, what: u64) -> Event {
    let mut inputs = Inputs::default();
    (std::thread::current().name(), count(mix(site, what)), what).see(&mut inputs);
    Event::keyed(site, inputs.sum)
}

macro_rules! portable {
    ($($write:ident $type:ty),*) => {$(fn $write(&mut self, n: $type) { self.add(n as u64) })*};
}

impl Hasher for Inputs {
    fn finish(&self) -> u64 {
        self.sum
    }
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.add(byte as u64))
    }
    portable!(write_u16 u16, write_u32 u32, write_u64 u64, write_usize usize);
}

trait Key {
    fn feed(&self, inputs: &mut Inputs);
}

impl<T: ?Sized> Key for T {
    default fn feed(&self, inputs: &mut Inputs) {
        self.see(inputs);
        if inputs.unseen {
            self.spelled().hash(inputs)
        }
    }
}

impl<T: ?Sized + Hash> Key for T {
    fn feed(&self, inputs: &mut Inputs) {
        self.hash(inputs)
    }
}

trait Spelled {
    fn spelled(&self) -> Option<String>;
}

impl<T: ?Sized> Spelled for T {
    default fn spelled(&self) -> Option<String> {
        None
    }
}

impl<T: ?Sized + Debug> Spelled for T {
    fn spelled(&self) -> Option<String> {
        Some(format!("{self:?}").replace(['\n', '\0'], " "))
    }
}

fn named<K: ?Sized>(key: &K, spells: bool) -> (u64, Option<String>) {
    let mut inputs = Inputs::default();
    key.feed(&mut inputs);
    let text = || key.spelled().unwrap_or_else(|| format!("#{:04x}", inputs.sum >> 48));
    (inputs.sum, spells.then(text))
}

/// Gives the items in the order to go on with. The inputs are the keys, in no order.
fn arranged<T>(items: Vec<T>, site: u64, name: fn(&T, bool) -> (u64, Option<String>)) -> Vec<T> {
    if items.len() < 2 {
        return items;
    }
    let (_open, spells) = (begin(), count(site) <= SPELLED);
    let (hashes, texts): (Vec<_>, Vec<_>) =
        items.iter().enumerate().map(|(at, each)| name(each, spells && at < SHOWN)).unzip();
    let order = hashes.iter().fold(0, |sum, &hash| mix(sum, hash));
    if spells {
        let rest = (items.len() > SHOWN).then(|| "...".to_string());
        let texts: Vec<_> = texts.into_iter().flatten().chain(rest).collect();
        list(order, format!("order {order:x} [{}]", texts.join(", ")));
    }
    let keys = hashes.iter().fold(0, |sum: u64, &hash| sum.wrapping_add(mix(hash, 3)));
    let mut event = in_this_thread(site, keys);
    event.next(b'o', 64, 0, order);
    let mut places = BTreeMap::<u64, VecDeque<usize>>::new();
    for (place, &hash) in hashes.iter().enumerate() {
        places.entry(event.next(b'o', 64, 0, hash)).or_default().push_back(place);
    }
    let mut place_of = |hash| places.get_mut(hash).and_then(VecDeque::pop_front);
    let mut placed: Vec<_> = hashes.iter().map(&mut place_of).zip(items).collect();
    placed.sort_by_key(|each| each.0);
    placed.into_iter().map(|each| each.1).collect()
}

pub trait Unordered<const IS_A_CHANNEL: bool = false>: IntoIterator {
    fn arranged(self, site: u64) -> Vec<Self::Item>;
}

macro_rules! unordered {
    ([$($generics:tt)*] $type:ty, |$all:ident| $items:expr, |$x:ident| $key:expr, $give:expr) => {
        impl<'a, $($generics)*> Unordered for $type {
            fn arranged(self, site: u64) -> Vec<Self::Item> {
                let $all = self;
                let given = arranged($items.collect(), site, |$x, spells| named(&$key, spells));
                given.into_iter().map($give).collect()
            }
        }
    };
    ($generics:tt |$x:ident| $key:expr, $($type:ty),*) => {
        $(unordered!($generics $type, |all| all.into_iter(), |$x| $key, |each| each);)*
    };
}

/// Each iterator over a map's values is one over its entries, under another name.
fn with_keys<Values, Entries>(values: Values) -> Entries {
    assert_eq!(size_of::<Values>(), size_of::<Entries>());
    unsafe { transmute_copy(&ManuallyDrop::new(values)) }
}

unordered!([K, V, S] |x| x.0, HashMap<K, V, S>, &'a HashMap<K, V, S>, &'a mut HashMap<K, V, S>);
unordered!([K, V] |x| x.0, map::Iter<'a, K, V>, map::IterMut<'a, K, V>);
unordered!([K, V] |x| x.0, map::IntoIter<K, V>, map::Drain<'a, K, V>);
unordered!([K, V] |x| x, map::Keys<'a, K, V>, map::IntoKeys<K, V>);
unordered!([K, V] map::Values<'a, K, V>,
    |all| with_keys::<_, map::Iter<'a, K, V>>(all), |x| x.0, |each| each.1);
unordered!([K, V] map::ValuesMut<'a, K, V>,
    |all| with_keys::<_, map::IterMut<'a, K, V>>(all), |x| x.0, |each| each.1);
unordered!([K, V] map::IntoValues<K, V>,
    |all| with_keys::<_, map::IntoIter<K, V>>(all), |x| x.0, |each| each.1);
unordered!([K, S] |x| x, HashSet<K, S>, &'a HashSet<K, S>);
unordered!([K] |x| x, set::Iter<'a, K>, set::IntoIter<K>, set::Drain<'a, K>);
unordered!([K: Eq + Hash, S: BuildHasher] |x| x, set::Union<'a, K, S>, set::Difference<'a, K, S>,
    set::Intersection<'a, K, S>, set::SymmetricDifference<'a, K, S>);
unordered!([] |x| x.as_ref().map(|entry| entry.file_name()).unwrap_or_default(), ReadDir);

macro_rules! channels {
    ($($type:ty),*) => {$(
        impl<T> Unordered<true> for $type {
            fn arranged(self, site: u64) -> Vec<T> {
                arranged(self.into_iter().collect(), site, named)
            }
        }
    )*};
}

channels!(mpsc::Receiver<T>, &mpsc::Receiver<T>, mpsc::Iter<'_, T>, mpsc::IntoIter<T>);

/// `kind(&x).give(x, site)` is `x` itself, by `Deref`, unless its type is unordered.
pub struct Kind<T, const C: bool>(PhantomData<T>);
pub struct Ordered;

pub fn kind<T, const C: bool>(_: &T) -> Kind<T, C> {
    Kind(PhantomData)
}

impl<T: Unordered<C>, const C: bool> Kind<T, C> {
    pub fn give(&self, all: T, site: u64) -> vec::IntoIter<T::Item> {
        all.arranged(site).into_iter()
    }
}

impl<T, const C: bool> std::ops::Deref for Kind<T, C> {
    type Target = Ordered;
    fn deref(&self) -> &Ordered {
        &Ordered
    }
}

impl Ordered {
    pub fn give<T>(&self, all: T, _: u64) -> T {
        all
    }
}

/// For a table that only a library iterates, as in `{:?}`: its hasher takes the other side's keys.
pub trait Seeded {
    fn reseed(&mut self, site: u64);
}

impl<T> Seeded for T {
    default fn reseed(&mut self, _: u64) {}
}

fn others(own: &RandomState, site: u64) -> Option<RandomState> {
    let keys: [u64; 2] = unsafe { transmute(own.clone()) };
    let mut event = in_this_thread(site, 0);
    let given = keys.map(|key| event.next(b'k', 64, 0, key));
    (given != keys).then(|| unsafe { transmute(given) })
}

impl Seeded for RandomState {
    fn reseed(&mut self, site: u64) {
        *self = others(self, site).unwrap_or_else(|| self.clone());
    }
}

macro_rules! seeded {
    ($table:ident<K $(, $rest:ident)?>, |$x:ident| $key:expr) => {
        impl<K: Eq + Hash $(, $rest)?> Seeded for $table<K $(, $rest)?> {
            fn reseed(&mut self, site: u64) {
                let state = others(self.hasher(), site);
                let order = self.iter().map(|$x| named($key, false).0);
                let order: Vec<u64> = arranged(order.collect(), site, |&hash, _| (hash, None));
                let Some(state) = state else { return };
                let places: BTreeMap<u64, usize> = order.iter().copied().zip(0..).collect();
                // Keys that collide lie in the order in which they came, which may wrap around.
                for turn in 0..order.len().clamp(1, 16) {
                    let empty = $table::with_capacity_and_hasher(self.capacity(), state.clone());
                    let mut all: Vec<_> = std::mem::replace(self, empty).into_iter().collect();
                    all.sort_by_cached_key(|$x| places[&named(&$key, false).0]);
                    all.rotate_left(turn);
                    self.extend(all);
                    if self.iter().map(|$x| named($key, false).0).eq(order.iter().copied()) {
                        break;
                    }
                }
            }
        }
    };
}

seeded!(HashMap<K, V>, |x| x.0);
seeded!(HashSet<K>, |x| x);
