//! The menu-bar icon and its native menu.

use std::sync::Arc;

use tauri::{
    AppHandle,
    image::Image,
    include_image,
    menu::{MenuBuilder, MenuItemBuilder},
    tray::{TrayIcon, TrayIconBuilder},
};
use tokio::sync::watch;

use crate::{
    glance::{Item, Menu},
    hosting::Hosting,
};

const QUIT: &str = "quit";
/// macOS tints a template to suit the menu bar. Other desktops draw the icon as it is.
#[cfg(target_os = "macos")]
const ICON: Image = include_image!("icons/template.png");
#[cfg(not(target_os = "macos"))]
const ICON: Image = include_image!("icons/panel.png");

/// Drawing waits for the main thread, so it has a task of its own that draws only the latest menu.
pub struct Tray(watch::Sender<Option<Menu>>);

impl Tray {
    pub fn new(app: &AppHandle, hosting: Arc<Hosting>) -> Self {
        let (sender, mut menus) = watch::channel::<Option<Menu>>(None);
        let app = app.clone();
        tauri::async_runtime::spawn(async move {
            while menus.changed().await.is_ok() {
                let Some(menu) = menus.borrow_and_update().clone() else { continue };
                let (drawn, done) = tokio::sync::oneshot::channel();
                let (handle, hosting) = (app.clone(), hosting.clone());
                let _ = app.run_on_main_thread(move || drop(drawn.send(draw(&handle, hosting, &menu))));
                if let Ok(Err(error)) = done.await {
                    tracing::warn!("cannot update the menu bar: {error}");
                }
            }
        });
        Self(sender)
    }

    pub fn show(&self, menu: Menu) {
        self.0.send_if_modified(|shown| shown.replace(menu.clone()) != Some(menu));
    }
}

fn icon(app: &AppHandle, hosting: Arc<Hosting>) -> tauri::Result<TrayIcon> {
    const ID: &str = "t3threads";
    if let Some(icon) = app.tray_by_id(ID) {
        return Ok(icon);
    }
    let chosen = move |_: &AppHandle, event: tauri::menu::MenuEvent| match event.id().as_ref() {
        QUIT => hosting.quit_for_user(),
        link => {
            if let Err(error) = tauri_plugin_opener::open_url(link, None::<&str>) {
                tracing::warn!("cannot open T3: {error}");
            }
        }
    };
    TrayIconBuilder::with_id(ID).icon_templated(ICON).on_menu_event(chosen).build(app)
}

fn draw(app: &AppHandle, hosting: Arc<Hosting>, menu: &Menu) -> tauri::Result<()> {
    // A single ampersand would mark a keyboard shortcut and vanish.
    let literal = |text: &str| text.replace('&', "&&");
    let note = |text: &str| MenuItemBuilder::new(literal(text)).enabled(false).build(app);
    let mut native = MenuBuilder::new(app).item(&note(&menu.summary)?);
    for item in &menu.items {
        native = match item {
            Item::Separator => native.separator(),
            Item::Note(text) => native.item(&note(text)?),
            Item::Thread { label, link } => native.text(link, literal(label)),
        };
    }
    let icon = icon(app, hosting)?;
    icon.set_menu(Some(native.separator().text(QUIT, "Quit t3threads").build()?))?;
    // An empty title clears the old one; no title at all would leave it on macOS.
    icon.set_title(Some(if menu.count > 0 { menu.count.to_string() } else { String::new() }))?;
    icon.set_tooltip(Some(&menu.summary))
}
