//! The node attributes that decide a task's cost.
//!
//! A value is judged only once the whole file is read, since a later statement may replace it, a
//! `cost` hides a `size`, and a default may never reach a node.

use super::super::error::{Cause, Excerpt, Result};
use super::super::wiring::Notes;
use super::super::{Names, parse_cost};

const DEFAULT_COST: f64 = 1.0;

/// The first of these that a node has decides its cost. A kernel takes the time that it takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Attribute {
    Kernel,
    Cost,
    Size,
}

const ATTRIBUTES: usize = 3;

impl Attribute {
    pub fn named(name: &[u8]) -> Option<Self> {
        let all = [("kernel", Self::Kernel), ("cost", Self::Cost), ("size", Self::Size)];
        all.into_iter().find(|(own, _)| name.eq_ignore_ascii_case(own.as_bytes())).map(|it| it.1)
    }
}

/// The values that an attribute list, or a scope's defaults, assign.
#[derive(Clone, Default)]
pub struct Settings {
    costs: [Option<Value>; ATTRIBUTES],
    pub notes: Notes,
}

impl Settings {
    pub fn or(&self, fallback: &Self) -> Self {
        let costs = std::array::from_fn(|index| self.costs[index].or(fallback.costs[index]));
        Self { costs, notes: self.notes.or(&fallback.notes) }
    }
}

/// A cost, `BLANK` or the index of a rejection, packed so that a column can become the costs.
#[derive(Clone, Copy)]
struct Value(f64);

impl Value {
    /// Graphviz makes no difference between an empty attribute and a missing one.
    const BLANK: Self = Self(f64::NAN);

    fn rejected(index: usize) -> Self {
        Self(-((index + 1) as f64))
    }

    fn is_blank(self) -> bool {
        self.0.is_nan()
    }

    /// The cost of a value that is not blank, or the index of its rejection.
    fn cost(self) -> Result<f64, usize> {
        if self.0 < 0.0 { Err(-self.0 as usize - 1) } else { Ok(self.0) }
    }
}

/// A value that is an error if it ends up deciding a node's cost.
struct Rejection {
    text: Excerpt,
    line: u64,
}

#[derive(Default)]
pub struct NodeAttributes {
    /// Each reaches only to the last node that sets its attribute.
    columns: [Vec<Value>; ATTRIBUTES],
    rejections: Vec<Rejection>,
}

impl NodeAttributes {
    /// Adds `attribute=text` to `settings`.
    pub fn parse(&mut self, settings: &mut Settings, attribute: Attribute, text: &[u8], line: u64) {
        let value = match parse_cost(text) {
            _ if text.is_empty() => Value::BLANK,
            _ if attribute == Attribute::Kernel => Value(DEFAULT_COST),
            Some(cost) => Value(cost),
            None => {
                self.rejections.push(Rejection { text: Excerpt::of(text), line });
                Value::rejected(self.rejections.len() - 1)
            }
        };
        settings.costs[attribute as usize] = Some(value);
    }

    pub fn apply(&mut self, node: u32, settings: &Settings) {
        let node = node as usize;
        for (column, value) in self.columns.iter_mut().zip(&settings.costs) {
            if let Some(value) = *value {
                column.resize(column.len().max(node + 1), Value::BLANK);
                column[node] = value;
            }
        }
    }

    pub fn into_costs(self, count: usize, names: &Names) -> Result<Vec<f64>> {
        let mut values = self.columns.into_iter().fold(Vec::new(), merge);
        values.resize(count, Value::BLANK);
        let cost = |(node, value): (usize, Value)| {
            if value.is_blank() {
                return Ok(DEFAULT_COST);
            }
            value.cost().map_err(|index| {
                let Rejection { text, line } = &self.rejections[index];
                Cause::BadCost { task: Excerpt::of(&*names.get(node)), cost: text.clone() }
                    .at(*line)
            })
        };
        values.into_iter().enumerate().map(cost).collect()
    }
}

/// Fills the blanks of `preferred` from `fallback`.
fn merge(preferred: Vec<Value>, mut fallback: Vec<Value>) -> Vec<Value> {
    if fallback.is_empty() {
        return preferred;
    }
    fallback.resize(fallback.len().max(preferred.len()), Value::BLANK);
    for (slot, value) in fallback.iter_mut().zip(preferred) {
        if !value.is_blank() {
            *slot = value;
        }
    }
    fallback
}
