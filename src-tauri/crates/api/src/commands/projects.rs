//! Commands that add and delete projects, and the models that their threads can use.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CompactProject, Context, FanOut};
use crate::{
    command::{Command, Effect},
    config::Power,
    input::Text,
};

/// A folder that is a project already is left as it is.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProjectAdd {
    /// Its folder. Default: the working directory. On another computer, a full path.
    pub path: Option<Text>,
    /// Default: the folder's name.
    pub title: Option<Text>,
    /// The machine. Default: local.
    pub env: Option<Text>,
}

impl Command for ProjectAdd {
    const NAME: &str = "project-add";
    const SUMMARY: &str = "Add a folder to T3 as a project";
    const EFFECT: Effect = Effect::Adds;
    type Output = ProjectChange;
}

/// Its folder stays.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProjectDelete {
    /// A project's id, title or path. Default: the caller's project.
    pub project: Option<Text>,
    /// The machine. Default: local.
    pub env: Option<Text>,
    /// Delete its threads too.
    #[serde(default)]
    pub force: bool,
    /// Do not ask first.
    #[serde(default)]
    pub yes: bool,
}

impl Command for ProjectDelete {
    const NAME: &str = "project-delete";
    const SUMMARY: &str = "Delete a project from T3";
    const EFFECT: Effect = Effect::Alters;
    const POWER: Option<Power> = Some(Power::Delete);
    type Output = ProjectChange;
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProjectChange {
    #[serde(flatten)]
    pub context: Context,
    #[serde(flatten)]
    pub project: CompactProject,
    pub status: ProjectStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ProjectStatus {
    Added,
    Exists,
    Deleted,
}

/// Gives the values for `provider`, `model` and `option` in start and manage.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Models {
    /// A machine's name, or all. Default: local.
    pub env: Option<Text>,
    /// Only this provider instance, by id or name.
    pub provider: Option<Text>,
    /// Include hidden, legacy and unavailable models.
    #[serde(default)]
    pub all: bool,
}

impl Command for Models {
    const NAME: &str = "models";
    const SUMMARY: &str = "List the models that threads can use";
    type Output = FanOut<ModelList>;
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ModelList {
    pub models: Vec<ListedModel>,
}

// Flat, so that TOON prints these rows as one table.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListedModel {
    pub provider: String,
    pub model: String,
    pub name: String,
    pub state: ModelState,
    /// Each as ID=VALUE|VALUE, with spaces between them.
    pub options: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ModelState {
    Default,
    Available,
    Hidden,
    Legacy,
    Unavailable,
}

crate::display_as_serialized!(ModelState);
