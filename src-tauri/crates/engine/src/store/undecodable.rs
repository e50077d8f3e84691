//! Finds the stored values that do not fit their types, and erases them at the user's request.

use rusqlite::{Connection, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{exact_json_column, sweep};
use crate::decode::{self, Undecoded};

/// A column that holds JSON.
pub struct Column {
    pub table: &'static str,
    name: &'static str,
    /// The column by which a row is named to the user.
    key: &'static str,
    separate: fn(Value) -> (Value, Vec<Undecoded>),
}

/// A row with values that cannot be decoded.
pub struct Finding {
    pub key: String,
    pub undecoded: Vec<Undecoded>,
    stored: String,
    decodable: Value,
}

impl Column {
    pub const fn of<T: DeserializeOwned>(table: &'static str, name: &'static str, key: &'static str) -> Self {
        Self { table, name, key, separate: decode::separate::<T> }
    }

    pub fn findings(&self, db: &Connection) -> Result<Vec<Finding>> {
        let Self { table, name, key, separate } = self;
        let mut query =
            db.prepare(&format!("SELECT CAST({key} AS TEXT), {name} FROM {table} WHERE {name} IS NOT NULL"))?;
        let mut rows = query.query([])?;
        let mut findings = Vec::new();
        while let Some(row) = rows.next()? {
            let (decodable, undecoded) = separate(exact_json_column(row, 1)?.unwrap_or_default());
            if !undecoded.is_empty() {
                findings.push(Finding { key: row.get(0)?, undecoded, stored: row.get(1)?, decodable });
            }
        }
        Ok(findings)
    }

    fn erase_whole_value(&self) -> String {
        match self.name {
            // Such a row holds nothing else.
            "json" => format!("DELETE FROM {}", self.table),
            name => format!("UPDATE {} SET {name} = NULL", self.table),
        }
    }

    /// Deletes each row that has an undecodable value.
    pub fn erase_rows(&self, db: &Connection) -> Result<()> {
        let Self { table, name, .. } = self;
        for finding in self.findings(db)? {
            db.execute(&format!("DELETE FROM {table} WHERE {name} = ?"), [finding.stored])?;
            sweep::order(db)?;
        }
        Ok(())
    }

    /// Takes the undecodable values out of their rows.
    pub fn erase_values(&self, db: &Connection) -> Result<()> {
        let Self { table, name, separate, .. } = self;
        for finding in self.findings(db)? {
            let is_usable = separate(finding.decodable.clone()).1.is_empty();
            if is_usable {
                let sql = format!("UPDATE {table} SET {name} = ? WHERE {name} = ?");
                db.execute(&sql, [finding.decodable.to_string(), finding.stored])?;
            } else {
                db.execute(&format!("{} WHERE {name} = ?", self.erase_whole_value()), [finding.stored])?;
            }
            sweep::order(db)?;
        }
        Ok(())
    }
}
