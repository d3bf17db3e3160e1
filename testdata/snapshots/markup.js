// Leaks Visitors into a Map. They have markup in a name and in a string, and a token that is made up.
const markup = "<img src=x onerror=alert()>";
const visitors = new Map();

class Visitor {
  constructor() {
    this[markup] = markup;
    this.ticket = ["q7Rz2KfB", "9xWm4TnV8cLh3JdY"].join("");
    this.pages = new Array(500).fill(0.5);
  }
}

globalThis.action = function welcome() {
  for (let i = 0; i < 20; i++) visitors.set(`visitor-${visitors.size}`, new Visitor());
};

// What a launched program prints must not reach an assistant's channel.
console.log("ready");
setInterval(() => {}, 1 << 30);
