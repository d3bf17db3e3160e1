import type { PlaywrightTestArgs, PlaywrightTestOptions, PlaywrightWorkerArgs, PlaywrightWorkerOptions, TestType } from "@playwright/test";
import type { Options } from "./index";

export interface Fixtures {
  /**
   * Repeats steps that should leave `page` as they found it, and rejects if they leak or if heapspy cannot tell.
   * The HTML report is attached to the test.
   */
  expectNoLeak(steps: () => unknown, options?: Options): Promise<void>;
}

export const test: TestType<PlaywrightTestArgs & PlaywrightTestOptions & Fixtures, PlaywrightWorkerArgs & PlaywrightWorkerOptions>;
export { expect } from "@playwright/test";
