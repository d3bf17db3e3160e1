// The answers of api.go. Package query has the meaning of each field.

export interface List<T> {
  items: T[];
  offset: number;
  total: number;
}

export interface Item {
  id: number;
  class: string;
  preview?: string;
  shallow: number;
  retained: number;
}

export interface Reference extends Item {
  name: string;
  type: "variable" | "property" | "element" | "entry" | "internal" | "weak";
  frees: number;
  retained_by?: string[];
}

export interface Found extends Item {
  match: string;
  retained_by: string[];
}

/** A step of a chain. It has no id if the heap was not saved. */
export interface Link {
  name: string;
  id?: number;
}

export interface Frame {
  name: string;
  file: string;
  line: number;
  package?: string;
  source?: string[];
  source_line?: number;
}

export interface HeapObject extends Item {
  file?: string;
  line?: number;
  objects: number;
  chain: Link[];
  dominator?: Item;
  stack?: Frame[];
  edges: List<Reference>;
  retainers: List<Reference>;
  variables: List<Reference>;
  dominated: List<Item>;
}

export interface Class {
  name: string;
  file?: string;
  line?: number;
  count: number;
  shallow: number;
  retained: number;
}

export interface Group {
  id: number;
  count: number;
  retained: number;
  chain: Link[];
}

export interface Instances {
  rows: Class[];
  objects: List<Item>;
  groups: List<Group>;
}

export interface Overview {
  bytes: number;
  objects: number;
  holders: Group[];
  detached: Group[];
}

export interface Branch {
  key: number;
  name: string;
  retained: number;
  count: number;
  id?: number;
  children?: Branch[];
}

export interface Tree extends Branch {
  above: Branch[];
}

/** One of the sites of `leaks --json`. */
export interface Site extends Frame {
  verdict: string;
  target: string;
  bytes: number;
  per_cycle?: number;
  per_minute?: number;
  leak?: number;
  doubt?: string;
  note?: string;
  class?: string;
  entries?: number;
  retained_by: string[] | null;
  other_chains?: string[][];
  holder?: string;
  object_id?: number;
  fix?: string;
  stack?: Frame[];
  added_at?: Frame[];
}

export interface Leaks {
  headline: string;
  tone: string;
  result: { advice?: string; sites: Site[]; warnings: string[]; saved_heap?: { target: string } };
}

export interface OpenFile {
  name: string;
  has_heap: boolean;
  masked: boolean;
  warnings: string[];
  leaks: Leaks | null;
}

export type Child = Node | string | false | null | undefined | Child[];

/** What a route shows. */
export interface Page {
  title: string;
  content: Child;
}

export interface Column<T> {
  title: string;
  cell(row: T): Child;
  /** The name by which the server sorts by this column. */
  sort?: string;
  numeric?: boolean;
  hint?: string;
}
