// node ledger.js [idle|turning|spinning|blocked] [MIB] [worker]
// Every account has a coin of its own, at every moment but the middle of one swap. Coins are swapped and minted anew
// all the time, so a copy that mixes two moments shows a coin twice or lacks one.
const { Worker, isMainThread } = require("node:worker_threads");

const [mode = "turning", mebibytes = 0, withWorker] = process.argv.slice(2);

class Stamp {}

class Coin {
  constructor(value) {
    this.value = value;
    this.stamp = new Stamp();
  }
}

class Account {
  constructor(id) {
    this.coin = new Coin(id);
  }
}

const accounts = Array.from({ length: isMainThread ? 20000 : 5000 }, (_, id) => new Account(id));
const ballast = Array.from({ length: mebibytes * 128 }, (_, i) => new Array(1022).fill(i));
const pick = () => accounts[Math.floor(Math.random() * accounts.length)];

function trade() {
  for (let i = 0; i < 2000; i++) {
    const [one, other] = [pick(), pick()];
    const coin = one.coin;
    one.coin = other.coin;
    other.coin = coin;
    one.coin = new Coin(one.coin.value);
    globalThis.scratch = new Array(30).fill(ballast);
  }
}

globalThis.openAccounts = () => accounts.push(...Array.from({ length: 1000 }, (_, id) => new Account(id)));
globalThis.trade = trade;
setInterval(mode === "turning" ? trade : () => {}, isMainThread ? 1 : 20);
// Each line on standard input is answered, which shows that the program still runs.
if (isMainThread) process.stdin.on("data", (line) => console.log("alive", String(line).trim()));

function begin() {
  console.log("ready");
  while (mode === "spinning") trade();
  // The child waits for a line on standard input.
  if (mode === "blocked") console.log("unblocked", require("node:child_process").spawnSync("head", ["-n1"], { stdio: "inherit" }).status);
}

if (isMainThread && withWorker) new Worker(__filename, { argv: ["turning"] }).once("message", begin);
else if (isMainThread) setTimeout(begin);
else require("node:worker_threads").parentPort.postMessage("started");
