export interface Options {
  /** How often to repeat the action. By default heapspy stops once the evidence is clear. */
  cycles?: number;
  /** Further arguments for `heapspy leaks`, such as `["--source-maps", "dist"]`. */
  args?: string[];
}

/**
 * Repeats an action that should leave nothing behind, and rejects if it leaks or if heapspy cannot tell.
 * The error's message is the verdict, with the leaking function, its line and what holds the leak.
 */
export function expectNoLeak(action: () => unknown, options?: Options): Promise<void>;
