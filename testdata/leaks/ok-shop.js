// Healthy: the busy shop alone.
require("./shop.js")(() => {});
