// Finds the binary, which npm installs as the one optional package that fits the platform.
"use strict";

/** @returns {string} */
exports.binaryPath = () => {
  const platform = `${process.platform}-${process.arch}`;
  const file = process.platform === "win32" ? "heapspy.exe" : "heapspy";
  try {
    return require.resolve(`@heapspy/${platform}/${file}`);
  } catch (cause) {
    const remedy = `install @heapspy/${platform} beside heapspy, without --omit=optional`;
    throw new Error(`heapspy's binary for ${platform} is missing; ${remedy}`, { cause });
  }
};
