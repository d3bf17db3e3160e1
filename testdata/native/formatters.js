// Each formatter that the cache keeps is a few hundred bytes of JavaScript, and many times that in ICU.
const cache = new Map();

function describeTime(now) {
  cache.set(now, new Intl.DateTimeFormat("en", { dateStyle: "full" }));
  return cache.get(now).format(now);
}

let now = 0;
globalThis.action = () => {
  for (let i = 0; i < 20; i++) describeTime(++now);
};
setInterval(() => {}, 1000);
console.log("ready");
