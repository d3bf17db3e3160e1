// Runs on a thread of a launched Node. If Jest or Vitest runs test files there, it holds the thread before each.
/* exported holdBeforeTestFiles */

/**
 * @param {NodeJS.Require} require
 * @param {string} agentID
 */
function holdBeforeTestFiles(require, agentID) {
  const globals = /** @type {Record<string | symbol, any>} */ (globalThis);
  const vm = /** @type {Record<string, any>} */ (require("node:vm"));
  const jestEnvironment = /jest-environment|@jest[\\/]environment/;
  /** @type {string | undefined} */
  let lastFile;

  /**
   * @param {"createContext" | "runInContext" | "runInThisContext"} name
   * @param {(args: any[]) => boolean} startsFile
   */
  function holdBefore(name, startsFile) {
    vm[name] = new Proxy(vm[name], {
      apply(original, self, args) {
        if (startsFile(args)) globals[Symbol.for("heapspy.agents")]?.get(agentID)?.hold("test-file");
        return Reflect.apply(original, self, args);
      },
    });
  }

  /** @param {Record<string, any> | undefined} scope The global object in which Vitest is about to evaluate a module. */
  function hasNewFile(scope) {
    const before = lastFile;
    lastFile = scope?.__vitest_worker__?.filepath ?? before;
    return lastFile !== before;
  }

  // Jest gives each file a context of its own. A test may make others.
  holdBefore("createContext", () => "JEST_WORKER_ID" in process.env && jestEnvironment.test(String(new Error().stack)));
  holdBefore("runInContext", ([, context]) => "VITEST_WORKER_ID" in process.env && hasNewFile(context));
  holdBefore("runInThisContext", () => hasNewFile(globals));
  require("node:module").syncBuiltinESMExports();
}
