// Keyboard shortcuts. A control declares its own, so what is shown, spoken and obeyed cannot differ.

export const isMac = navigator.userAgent.includes("Mac");

/** The value of `aria-keyshortcuts` for a key with Command, or with Control off a Mac. */
export function command(key: string): string {
  return `${isMac ? "Meta" : "Control"}+${key}`;
}

export function hasCommand(event: KeyboardEvent): boolean {
  return isMac ? event.metaKey : event.ctrlKey;
}

/** Enter, unless it adds a line or ends the choice of an input method. */
export function isSubmit(event: KeyboardEvent): boolean {
  // WebKit ends the composition before this event, and then marks it by the old key code alone.
  // eslint-disable-next-line @typescript-eslint/no-deprecated
  return event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229;
}

/** A shortcut as it is printed on keys. */
export function caps(shortcut: string): string {
  const symbols: Record<string, string> = isMac
    ? { Meta: "⌘", Super: "⌘", Control: "⌃", Alt: "⌥", Shift: "⇧", Enter: "↩" }
    : { Control: "Ctrl", Enter: "↩" };
  const keys = shortcut.split("+").map((key) => symbols[key] ?? key.replace(/^(Key|Digit)/, ""));
  return keys.join(isMac ? "" : " ");
}

/** Brings a control into view, and says whether most of it was hidden. */
function scrollsTo(control: HTMLElement): boolean {
  const { top, height } = control.getBoundingClientRect();
  control.scrollIntoView({ block: "nearest", behavior: "instant" });
  return top - control.getBoundingClientRect().top > height / 2;
}

export function pressShortcut(event: KeyboardEvent): void {
  if (event.defaultPrevented || !hasCommand(event) || event.altKey || event.shiftKey) return;
  const wanted = command(event.key.length === 1 ? event.key.toUpperCase() : event.key);
  const scope = document.querySelector("dialog[open]") ?? document;
  const controls = [...scope.querySelectorAll<HTMLElement>("[aria-keyshortcuts]")];
  const control = controls.find((control) => control.getAttribute("aria-keyshortcuts") === wanted);
  if (!control) return;
  event.preventDefault();
  // A key that is held down must not answer one request after another.
  if (event.repeat) return;
  // What it confirms ends just above it, so the first press only brings that into view.
  if (event.key === "Enter" && scrollsTo(control)) return;
  if (control.matches("textarea, input[type=search]")) control.focus();
  else control.click();
}
