// node libraries.js typescript|jsdom|express: fills the heap through a real library, leaves garbage, and goes idle.
const http = require("node:http");

const programs = {
  typescript() {
    const ts = require("typescript");
    const program = ts.createProgram([__filename], { allowJs: true, checkJs: true, noEmit: true, types: [] });
    ts.getPreEmitDiagnostics(program);
    // A stack through the compiler makes V8 index its lines. Without that, Node 20's own snapshot takes minutes.
    ts.forEach([0], () => new Error().stack);
    return program;
  },

  jsdom() {
    const { JSDOM } = require("jsdom");
    const rows = Array.from({ length: 500 }, (_, i) => `<tr class="r${i}"><td><a href="#${i}">row ${i}</a></td></tr>`);
    const open = () => new JSDOM(`<table>${rows.join("")}</table>`, { runScripts: "outside-only" });
    return Array.from({ length: 8 }, open).filter((_, i) => i % 2 === 0);
  },

  async express() {
    const app = require("express")();
    const requests = [];
    app.get("/items/:id", (request, response) => {
      if (request.params.id % 2 === 0) requests.push(request);
      response.json({ id: request.params.id });
    });
    const server = app.listen(0, "127.0.0.1");
    await new Promise((listening) => server.once("listening", listening));
    const agent = new http.Agent({ keepAlive: true });
    for (let i = 0; i < 2400; i++) {
      const options = { host: "127.0.0.1", port: server.address().port, path: `/items/${i}`, agent };
      await new Promise((done) => http.get(options, (response) => response.resume().on("end", done)));
    }
    agent.destroy();
    return app;
  },
};

Promise.resolve(programs[process.argv[2]]()).then((result) => {
  globalThis.result = result;
  setInterval(() => {}, 1e6);
  setTimeout(() => console.log("ready"), 50);
});
