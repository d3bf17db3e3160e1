// Healthy: each upload is held for four seconds, in case its client retries.
const { start } = require("./harness.js");

function holdForRetry() {
  const upload = new Array(3000).fill(0.5);
  setTimeout(() => upload.fill(0), 4000);
}

start(holdForRetry);
