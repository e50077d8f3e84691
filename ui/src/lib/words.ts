// How times, states and settings are put in words.

import type { Card, Input, Machine } from "./api";

export type Permission = NonNullable<Input<"start">["permission"]>;

export const PERMISSIONS: Record<Permission, string> = {
  "approval-required": "Supervised",
  "auto-accept-edits": "Accept edits",
  auto: "Auto",
  "full-access": "Full access",
};

export function count(number: number, noun: string): string {
  return `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
}

export function duration(ms: number): string {
  const minutes = Math.floor(Math.max(ms, 0) / 60_000);
  if (minutes < 120) return minutes < 1 ? "<1 min" : `${minutes} min`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 1440)} d`;
}

export function elapsed(since: string, now: number): string {
  return duration(now - Date.parse(since));
}

export function timeOfDay(time: string | number): string {
  return new Date(time).toLocaleTimeString(undefined, { hour: "numeric", minute: "2-digit" });
}

/** The time alone for today, and otherwise with its date. */
export function moment(time: string | number, now: number): string {
  const date = new Date(time);
  if (date.toDateString() === new Date(now).toDateString()) return timeOfDay(time);
  return `${date.toLocaleDateString(undefined, { month: "short", day: "numeric" })}, ${timeOfDay(time)}`;
}

export function state(card: Card, now: number): string {
  if (card.attention === "silent") return `Silent for ${elapsed(card.since, now)}`;
  const needs = {
    approval: "Needs approval",
    input: "Has a question",
    plan: "Has a plan",
    failed: "Failed",
    unknown: "Needs a look in T3",
    done: "Finished",
  };
  const states = {
    running: "Working",
    waiting: "Waiting on other work",
    error: "Failed",
    interrupted: "Stopped",
    archived: "Archived",
    completed: "Finished",
    idle: "Idle",
    deleted: "Deleted",
    unknown: "Outcome not known",
  };
  return card.attention ? needs[card.attention] : states[card.status];
}

export function health(machine: Machine, now: number): string {
  if (machine.state === "live") return "Connected";
  if (!machine.problem) return "Connecting…";
  return machine.lastSeenAt ? `Offline since ${moment(machine.lastSeenAt, now)}` : "Not connected";
}

export function overlapping({ title, file, more }: NonNullable<Card["overlap"]>): string {
  return `“${title}” has also changed ${file}${more > 0 ? ` and ${count(more, "more file")}` : ""}`;
}

/** Spells out the characters that could hide or reorder part of a command. */
export function exact(text: string): string {
  return text.replace(/(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu, (character) => {
    const code = character.codePointAt(0) ?? 0;
    return `⟨U+${code.toString(16).toUpperCase().padStart(4, "0")}⟩`;
  });
}

/** What a thread asks or last said, for one line of a list. */
export function gist(card: Card): string {
  const request = card.ask?.requests[0];
  const said = request?.questions?.[0]?.question ?? request?.detail ?? request?.reason;
  return said ?? card.ask?.plan?.text.replace(/^#+ */, "") ?? card.ask?.text ?? "";
}
