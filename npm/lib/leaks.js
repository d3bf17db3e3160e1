// Runs heapspy leaks, and turns its verdict into a test's result.
"use strict";
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { text } = require("node:stream/consumers");
const { binaryPath } = require("./binary.js");

const FOUND = 3;
const INCONCLUSIVE = 4;

/** @typedef {{ status: number | null, output: string, errors: string }} Result */

/**
 * @param {string[]} args
 * @returns {Promise<Result>}
 */
async function heapspy(args) {
  const child = spawn(binaryPath(), args, { stdio: ["ignore", "pipe", "pipe"] });
  const [output, errors, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  return { status, output, errors };
}

/**
 * @param {string[]} target The flags that name the target and its action.
 * @param {string} recording
 * @param {import("../index").Options} options
 * @returns {Promise<Result>}
 */
function runLeaks(target, recording, { cycles, args = [] }) {
  const length = cycles === undefined ? [] : ["--cycles", String(cycles)];
  return heapspy(["leaks", ...target, ...length, "--output", recording, ...args]);
}

/**
 * The tables of readings do not help to fix a leak that was found, and would bury it in a test's output.
 *
 * @param {string} report
 */
function withoutReadings(report) {
  const isTable = (/** @type {string} */ paragraph) => /^.*\n.* (VERDICT|PAUSED|MARK)\b/.test(paragraph);
  return report.split("\n\n").filter((paragraph) => !isTable(paragraph)).join("\n\n");
}

/**
 * Throws unless the verdict was no-leak.
 *
 * @param {Result} result
 * @param {Error} failure Made when the test called, so that its stack leads there.
 */
function assertNoLeak({ status, output, errors }, failure) {
  if (status === 0) {
    return;
  }
  if (status !== FOUND && status !== INCONCLUSIVE) {
    throw new Error(`heapspy could not check for leaks:\n${errors.trim()}`);
  }
  const hint = status === INCONCLUSIVE ? "\n\nIn a test, give cycles as an option: expectNoLeak(action, { cycles: N })." : "";
  const frames = String(failure.stack).replace(/^.*/, "");
  failure.name = "LeakError";
  failure.message = (status === FOUND ? withoutReadings(output) : output).trim() + hint;
  failure.stack = `${failure.name}: ${failure.message}${frames}`;
  throw failure;
}

/**
 * Wraps an action so that what it throws reaches the test as it is, and not as heapspy's account of it.
 *
 * @param {() => unknown} action
 */
function guard(action) {
  if (typeof action !== "function") {
    throw new TypeError("expectNoLeak takes a function that it can repeat, as in expectNoLeak(() => handle(request))");
  }
  /** @type {unknown[]} */
  const thrown = [];
  return {
    async run() {
      try {
        await action();
      } catch (error) {
        thrown.push(error);
        throw error;
      }
    },
    rethrow() {
      if (thrown.length > 0) {
        throw thrown[0];
      }
    },
  };
}

module.exports = { assertNoLeak, guard, heapspy, runLeaks };
