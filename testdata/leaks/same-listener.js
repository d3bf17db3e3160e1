// Leaks no object at all: one function is added to an emitter again in every cycle.
const { EventEmitter } = require("node:events");
const { start } = require("./harness.js");

const settings = new EventEmitter().setMaxListeners(0);
const reload = () => {};

function openPanel() {
  settings.on("change", reload);
}

start(openPanel);
