/** How a page's size was measured. With "wasm" the browser has no way, and only Wasm sizes are known. */
export type Method = "measureUserAgentSpecificMemory" | "performance.memory" | "wasm";

export interface MonitorOptions {
  /** The full URL that takes beacons, such as "https://memory.example.com/beacon". */
  endpoint: string;
  /** The version of the site. It becomes the label `release`. */
  release?: string;
  /** The mean time between measurements. The default is 300. */
  meanSeconds?: number;
  /** The share of visits that are measured, from 0 to 1. The default is 1. */
  fraction?: number;
}

/** Sizes are bytes. Seconds count from the start of the visit. */
export interface Snapshot {
  method: Method;
  seconds: number;
  /** The page's latest size, and the highest that was seen. Absent until there is a measurement. */
  page?: number;
  pagePeak?: number;
  /** All tracked memories together, now and at their highest. */
  wasm: number;
  wasmPeak: number;
  /** Each tracked memory by its name. */
  memories: Record<string, number>;
  /** The last 20 marks, oldest first. */
  marks: { name: string; seconds: number; wasm: number }[];
}

/** Measures at random intervals and sends each result. It replaces an earlier call, and returns a function that stops it. */
export function monitor(options: MonitorOptions): () => void;

/** Adds a Wasm memory, in the page or in a worker of it. It does not keep the memory alive. */
export function track(name: string, memory: WebAssembly.Memory): void;

/** Notes an action of the user's. */
export function mark(name: string): void;

/** Gives sizes and high-water marks at once, to attach to an error report. */
export function snapshot(): Snapshot;
