// Allocates known numbers of objects. Runs in Node, and in a page through counts.html.
// work(): keepPoints makes 10,000 Points and keeps all, thinTags makes 30,000 Tags and keeps a third
// of them, and churnTemps makes 20,000 Temps and keeps none. All three are hot before they are counted.
// bursts(): earlyBurst keeps 5,000 Points, and 3 seconds later lateBurst keeps 8,000 Tags.
class Point {}
class Tag {}
class Temp {}

// Made beforehand, so that the functions allocate nothing but their objects.
const points = new Array(10000).fill(null);
const tags = new Array(30000).fill(null);
const temps = [null, null];

function keepPoints() {
  for (let i = 0; i < 10000; i++) points[i] = new Point();
}

function thinTags() {
  for (let i = 0; i < 30000; i++) tags[i] = new Tag();
}

function churnTemps() {
  for (let i = 0; i < 10000; i++) {
    temps[0] = new Temp();
    temps[1] = new Temp();
  }
  temps.fill(null);
}

function earlyBurst() {
  for (let i = 0; i < 5000; i++) points[i] = new Point();
}

function lateBurst() {
  for (let i = 0; i < 8000; i++) tags[i] = new Tag();
}

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function allocate() {
  keepPoints();
  thinTags();
  churnTemps();
}

// The holes that the dropped Tags leave make V8 compact, unless it is told not to.
globalThis.work = async () => {
  allocate();
  await sleep(300);
  for (let i = 0; i < tags.length; i++) if (i % 3) tags[i] = null;
  await sleep(300);
};

globalThis.bursts = async () => {
  earlyBurst();
  await sleep(3000);
  lateBurst();
  await sleep(200);
};

// A page that is tracked from its first line asks for no warm-up, which would be counted too.
if (globalThis.location?.search !== "?cold") for (let i = 0; i < 30; i++) allocate();
points.fill(null);
tags.fill(null);

if (globalThis.document) {
  document.title = "ready";
} else {
  console.log("ready");
  setInterval(() => {}, 1 << 30);
}
