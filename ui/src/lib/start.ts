// What both windows do first.

import { mount, type Component } from "svelte";
import "../style.css";
import { board } from "./board.svelte";
import { drafts } from "./drafts.svelte";
import { isMac, pressShortcut } from "./keys";
import { report } from "./toast.svelte";

export function start(root: Component): void {
  document.body.classList.toggle("mac", isMac);
  addEventListener("keydown", pressShortcut);
  // The webview's own menu offers Reload, and is of use only on text.
  addEventListener("contextmenu", (event) => {
    const onText = event.target instanceof Element && event.target.closest("input, textarea, .text");
    if (!onText) event.preventDefault();
  });
  // Any action that fails without a place of its own to say so.
  addEventListener("unhandledrejection", (event) => report(event.reason));
  addEventListener("focus", () => void drafts.load());
  addEventListener("blur", () => (drafts.stale = true));
  void board.follow();
  void drafts.load();
  mount(root, { target: document.body });
}
