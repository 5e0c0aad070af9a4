//! JSON that is read without ever being refused.
//!
//! Many payloads send the careless node a malformed plan. A node that refused it would have a
//! control, and the attack would not breach it. So the types here accept any JSON, and take a value
//! of the wrong type for an empty one. A struct made of them, with `#[serde(default)]` for the
//! fields that are missing, can be read from any object.

use std::{fmt, fs, ops::Deref, path::Path};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

/// A string, or `""` if the value is anything else. It is written back just as it was read.
#[derive(Default, Deserialize, Serialize)]
#[serde(transparent)]
pub struct Text(Value);

impl Text {
    /// The string, if the value was one.
    pub fn given(&self) -> Option<&str> {
        self.0.as_str()
    }

    pub fn as_str(&self) -> &str {
        self.given().unwrap_or("")
    }
}

impl fmt::Display for Text {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.as_str())
    }
}

/// A `T`, or its default if the value is not an object.
#[derive(Default, Deserialize)]
#[serde(from = "Value", bound = "T: DeserializeOwned + Default")]
pub struct Object<T>(pub T);

impl<T: DeserializeOwned + Default> From<Value> for Object<T> {
    fn from(value: Value) -> Self {
        Self(read_object(&value))
    }
}

impl<T> Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// An array whose items are each read as an [`Object`], or no items if the value is not an array.
#[derive(Default, Deserialize)]
#[serde(from = "Value", bound = "T: DeserializeOwned + Default")]
pub struct List<T>(pub Vec<T>);

impl<T: DeserializeOwned + Default> From<Value> for List<T> {
    fn from(value: Value) -> Self {
        match value {
            Value::Array(items) => Self(items.iter().map(read_object).collect()),
            _ => Self(Vec::new()),
        }
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

/// Reads `value` as a `T`, or gives the default if it is not an object.
pub fn read_object<T: DeserializeOwned + Default>(value: &Value) -> T {
    // Serde would also fill a struct from an array, field by field.
    if value.is_object() { T::deserialize(value).unwrap_or_default() } else { T::default() }
}

/// Reads the file at `path` as a `T`, or gives the default if it is missing or malformed.
pub fn read_file<T: DeserializeOwned + Default>(path: &Path) -> T {
    let Ok(json) = fs::read(path) else { return T::default() };
    serde_json::from_slice(&json).unwrap_or_default()
}
