// The types of what exports.js offers from the plain scripts in the folder above.

/** Falsy parts are left out, and strings become text nodes. */
export type Content = Node | string | number | false | null | undefined | Content[];
export type Attributes = Record<string, unknown>;
/** `atLeast` is how many items the view had before an edit. */
export type View = (argument: string, atLeast: number) => Content | Promise<Content>;

export type Correction = { kind: string } & Record<string, unknown>;

export interface ImageFile {
  id: string;
  path: string;
  cluster: number;
  confidence: number;
  copyOf: string | null;
  nearCopyOf: string | null;
  fault: string | null;
  problem: string | null;
  isExcluded: boolean;
}

export interface Cluster {
  id: number;
  name: string | null;
  suggested: string | null;
  size: number;
  typical: ImageFile[];
}

export interface Overview {
  name: string;
  /** The version's number, the length of the log of corrections, and the version's date. */
  state: [number, number, string];
  version: { number: number; created: string };
  files: number;
  has_pictures: boolean;
  counts: Record<string, number>;
  scores: { stage: string; acc: number; nmi: number; ari: number }[];
  columns: {
    /** The share of the clusters that each explains, the largest first. */
    followed: [string, number][];
    warning: string;
    can_filter: boolean;
    has_boxes: boolean;
  };
  /** What each would take back or do again. */
  undo: string | null;
  redo: string | null;
  /** The position of the latest correction in force, or -1. */
  latest: number;
  can_audit: boolean;
  problems: string[];
  clusters: Cluster[];
}

export const overview: Overview;
export const clusters: Map<number, Cluster>;
/** What the server said of this page's last edit. `changed` counts the other images it moved. */
export const lastEdit: { text: string; changed: number; state: Overview["state"] } | null;
/** The rows of the keyboard's help. */
export const KEYS: [string, string][];
export const canEdit: boolean;
/** A stored report's views, by address. */
export const stored: Record<string, unknown> | null;
export const selection: { images: Set<string>; clusters: Set<number> };
/** By the first part of the address. */
export const VIEWS: Map<string, View>;
/** The header's tabs: the first part of an address, and its title. */
export const SECTIONS: Record<string, string>;
export const additions: {
  hiddenTabs: (() => string | false)[];
  headerActions: (() => Content)[];
  aboveView: ((section: string) => Content)[];
  belowFigures: (() => Content)[];
  selectionActions: ((images: string[]) => Content)[];
  viewerActions: ((file: ImageFile) => Content)[];
  viewerFacts: ((file: ImageFile) => [string, Content] | false)[];
};

export class Refusal extends Error {}

export function start(): Promise<void>;
export function showCollections(collections: unknown[]): void;
export function showHeader(section: string): void;
export function render(options?: { inPlace?: boolean }): Promise<void>;

export function block<T>(id: string): T;
export function load<T>(view: string, query?: Record<string, string | number>): Promise<T>;
export function request<T>(path: string, body?: object): Promise<T>;
export function unpacked<T>(packed: unknown): T;
export function setOverview(latest: Overview): void;
export function edit(correction: Correction, options?: { quiet?: boolean }): Promise<void>;

export function byId(id: string): HTMLElement;
export function h(selector: string, attributes: Attributes, ...children: Content[]): HTMLElement;
export function h(selector: string, ...children: Content[]): HTMLElement;
export function fill(element: Element, ...children: Content[]): void;
export function button(
  text: Content,
  onclick: (event: MouseEvent) => unknown,
  options?: { key?: string | false; primary?: boolean } & Attributes,
): HTMLButtonElement;
export function note(...children: Content[]): HTMLElement;
export function nothing(...children: Content[]): HTMLElement;
export function table(headings: Content[] | null, rows: Content[][]): HTMLElement;
export function tabs(label: string, current: string, links: [string, ...Content[]][]): HTMLElement;
export function sentinel(more: () => boolean | Promise<boolean>): HTMLElement;
export function toast(text: string, isError?: boolean): void;
export function onEnter(action: () => unknown): (event: KeyboardEvent) => void;
export function ask<T>(
  title: string,
  build: (answer: (value: T) => void) => Content,
): Promise<T | null>;

export function number(value: number): string;
export function counted(count: number, noun: string): string;
export function separationText(value: number | null): string;
export function sentence(text: string): string;
export function when(moment: string): string;

export function dot(cluster: number): HTMLElement;
export function titleOf(cluster: number): string;
export function clusterTitle(cluster: number): Content;
export function clusterLink(cluster: number): HTMLElement;
export function briefCard(cluster: number): HTMLElement;

export function picture(file: ImageFile, size?: "small" | "large"): HTMLElement;
export function pictureUrl(file: ImageFile, size?: "small" | "large"): string | undefined;
export function tile(
  file: ImageFile,
  options?: { caption?: Content; selectable?: boolean },
): HTMLElement;
export function showImage(file: ImageFile, from?: Element): Promise<void>;
export function selectAll(list: string): Promise<void>;
export function gallery(
  list: string,
  atLeast: number,
  captionOf?: (file: ImageFile) => Content,
): Promise<{ total: number; element: HTMLElement }>;
export function listing<T = ImageFile>(
  list: string,
  holder: Element,
  makeItem: (item: T) => HTMLElement,
  atLeast?: number,
  query?: Record<string, string>,
): Promise<{ total: number; after: Content }>;
