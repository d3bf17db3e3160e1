// node statements.js [--fixed]: action() looks up 200 rows through npm's sql.js, and never frees the
// statements unless it is fixed.
require("sql.js")().then((SQL) => {
  const db = new SQL.Database();
  db.run("create table users (id integer primary key, name text); insert into users values (1, 'Ada')");

  function findUser(id) {
    const statement = db.prepare("select name from users where id = ?");
    statement.getAsObject([id]);
    if (process.argv.includes("--fixed")) statement.free();
  }

  globalThis.action = () => {
    for (let id = 0; id < 200; id++) findUser(id);
  };
  setInterval(() => {}, 1000);
  console.log("ready");
});
