// Leaks though its holder is replaced at every step: an undo history with no end, beside a larger view that is rebuilt.
const { start } = require("./harness.js");

let state = { undo: [], view: [] };

function captureEdit() {
  return { cells: new Array(400).fill(0.5) };
}

function layOut() {
  return Array.from({ length: 3000 }, (_, row) => ({ row, top: row * 1.5 }));
}

start(() => (state = { undo: [...state.undo, captureEdit()], view: layOut() }));
