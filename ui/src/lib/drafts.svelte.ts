// Typed text that has not been sent. The app keeps it, so it outlives errors and windows.

import { call, failureOf, type Card } from "./api";

/** The key of a typed answer. A message's key is its thread's reference. */
export function answerKey(thread: string, request: string, question: string): string {
  return [thread, request, question].join("\n");
}

class Drafts {
  loaded = $state(false);
  /** Set when the window loses the focus, since another may then change what is stored. */
  stale = $state(false);
  #texts = $state<Record<string, string>>({});
  #unsaved: Record<string, string> = {};
  #sending = $state.raw<string[]>([]);
  #saving = false;
  #edits = 0;

  get(key: string): string {
    return this.#texts[key] ?? "";
  }

  set(key: string, text: string): void {
    this.#edits += 1;
    this.#texts[key] = this.#unsaved[key] = text;
    if (!this.#saving) void this.#save();
  }

  /** Sends these drafts and then forgets them. What has been typed after them meanwhile stays. */
  async spend<T>(keys: string[], send: () => Promise<T>): Promise<T> {
    const texts = keys.map((key) => [key, this.get(key)] as const);
    const forget = (): void => {
      for (const [key, text] of texts.filter(([key, text]) => this.get(key).startsWith(text))) {
        this.set(key, this.get(key).slice(text.length).trimStart());
      }
    };
    this.#sending = [...this.#sending, ...keys];
    try {
      const outcome = await send();
      forget();
      return outcome;
    } catch (thrown) {
      // The engine delivers this one when it can, and sending it again would double it.
      if (failureOf(thrown).queueId) forget();
      throw thrown;
    } finally {
      this.#sending = this.#sending.filter((key) => !keys.includes(key));
    }
  }

  isSending(key: string): boolean {
    return this.#sending.includes(key);
  }

  /** Moves answers to questions that are gone into the thread's message. */
  rescue(card: Card): void {
    if (this.stale) return;
    for (const [key, text] of Object.entries(this.#texts)) {
      const [thread, request] = key.split("\n");
      if (thread !== card.ref || !request || !text || this.isSending(key)) continue;
      if (card.ask?.requests.some(({ id }) => id === request)) continue;
      this.set(card.ref, [this.get(card.ref), text].filter(Boolean).join("\n\n"));
      this.set(key, "");
    }
  }

  /** Takes up what the other window, or a banner, has typed. */
  async load(): Promise<void> {
    const [edits, saving] = [this.#edits, this.#saving];
    const stored = await call("drafts", {});
    if (!this.loaded) this.#texts = { ...stored, ...this.#texts };
    else if (!saving && edits === this.#edits) this.#texts = stored;
    this.loaded = true;
    this.stale &&= !document.hasFocus();
  }

  /** One call at a time, since calls can overtake each other. */
  async #save(): Promise<void> {
    this.#saving = true;
    try {
      for (let batch; (batch = Object.entries(this.#unsaved)).length > 0;) {
        this.#unsaved = {};
        for (const [key, text] of batch) await call("draft", { key, text });
      }
    } finally {
      this.#saving = false;
    }
  }
}

export const drafts = new Drafts();
