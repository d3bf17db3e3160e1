// Leaks in a large, noisy server: one request in five fails at random, and its report is never sent.
const unsentReports = [];

function reportFailure(page) {
  unsentReports.push({ page, at: new Date(), timings: Array.from({ length: 60 }, () => Math.random()) });
}

require("./shop.js")((page) => Math.random() < 0.2 && reportFailure(page));
