//! Walks JSON without building it, since a list of two million bytes can have a million elements.

use std::fmt;

use jiff::Timestamp;
use serde::Deserializer;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// Where a value stands in its list or object.
pub enum Place {
    Index(usize),
    Key(String),
}

/// Hands each element of a list, or each field of an object, to `visit`. Any other value has none.
pub fn for_each_child<'a>(parent: &'a RawValue, visit: &mut dyn FnMut(Place, &'a RawValue)) {
    if parent.get().starts_with(['[', '{']) {
        parent.deserialize_any(Children(visit)).ok();
    }
}

struct Children<'v, 'a>(&'v mut dyn FnMut(Place, &'a RawValue));

impl<'a> Visitor<'a> for Children<'_, 'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list or an object")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<(), A::Error> {
        let mut index = 0;
        while let Some(element) = list.next_element()? {
            self.0(Place::Index(index), element);
            index += 1;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some((key, value)) = object.next_entry()? {
            self.0(Place::Key(key), value);
        }
        Ok(())
    }
}

/// An RFC 3339 time, if the field holds one.
pub fn time(field: &Option<String>) -> Option<Timestamp> {
    field.as_ref()?.parse().ok()
}
