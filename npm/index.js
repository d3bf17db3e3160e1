// expectNoLeak for node:test, Vitest and Jest. heapspy attaches to the test's own thread, and drives the action.
"use strict";
const { mkdtemp, rm } = require("node:fs/promises");
const inspector = require("node:inspector");
const { tmpdir } = require("node:os");
const { join } = require("node:path");
const { runInThisContext } = require("node:vm");
const { assertNoLeak, guard, runLeaks } = require("./lib/leaks.js");

// Jest runs a test in a context of its own, and --eval runs in the main one.
const mainGlobal = runInThisContext("globalThis");
const ACTION = "actionUnderTest";

/** Checks share one heap, so concurrent tests take turns. @type {Promise<unknown>} */
let lastCheck = Promise.resolve();

/**
 * @param {() => Promise<void>} action
 * @param {string} recording
 * @param {import("./index").Options} options
 */
async function check(action, recording, options) {
  const wasOpen = inspector.url() !== undefined;
  if (!wasOpen) {
    inspector.open(0, "127.0.0.1");
  }
  mainGlobal[ACTION] = action;
  try {
    return await runLeaks([String(inspector.url()), "--eval", `${ACTION}()`], recording, options);
  } finally {
    delete mainGlobal[ACTION];
    if (!wasOpen) {
      inspector.close();
    }
  }
}

/** @type {import("./index").expectNoLeak} */
async function expectNoLeak(action, options = {}) {
  const guarded = guard(action);
  const failure = new Error();
  Error.captureStackTrace(failure, expectNoLeak);
  const folder = await mkdtemp(join(tmpdir(), "heapspy-"));
  const checked = lastCheck.then(() => check(guarded.run, join(folder, "leaks.jsonl"), options));
  lastCheck = checked.catch(() => {});
  const result = await checked;
  // A failure's message names the recording, so that one stays.
  if (!result.output || result.status === 0) {
    await rm(folder, { recursive: true, force: true });
  }
  guarded.rethrow();
  assertNoLeak(result, failure);
}

exports.expectNoLeak = expectNoLeak;
