#!/usr/bin/env node
// Runs the binary in this process's place: the terminal, signals and the exit status pass through.
"use strict";
const { spawn } = require("node:child_process");
const { isatty } = require("node:tty");
const { binaryPath } = require("../lib/binary.js");

/** @type {NodeJS.Signals[]} */
const PASSED_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"];

/**
 * A terminal signals heapspy as well as this process, and heapspy takes a second Ctrl-C as "give up".
 *
 * @param {NodeJS.Signals} signal
 */
function reachesBoth(signal) {
  const fromKeyboard = signal === "SIGINT" || signal === "SIGQUIT";
  return process.platform === "win32" || (fromKeyboard && [0, 1, 2].some(isatty));
}

/** @param {unknown} error */
function fail(error) {
  console.error(`heapspy: ${error instanceof Error ? error.message : error}`);
  process.exit(1);
}

function main() {
  // SIGKILL cannot be passed on, so heapspy watches for this process's end.
  const env = { ...process.env, HEAPSPY_PARENT: String(process.pid) };
  const child = spawn(binaryPath(), process.argv.slice(2), { stdio: "inherit", env });
  for (const signal of PASSED_SIGNALS) {
    process.on(signal, () => reachesBoth(signal) || child.kill(signal));
  }
  child.on("error", fail);
  child.on("exit", (status, signal) => {
    process.exitCode = status ?? 1;
    if (signal) {
      process.removeAllListeners(signal);
      process.kill(process.pid, signal);
    }
  });
}

try {
  main();
} catch (error) {
  fail(error);
}
