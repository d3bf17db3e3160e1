// A heap with known holders. Runs in Node; app.js loads it as a module.
class Session {
  constructor(id) {
    this.id = id;
    this.agent = ["Mozilla/5.0", "(X11; Linux x86_64)", "AppleWebKit/537.36"].join(" ");
    this.roles = new Array(20).fill(id);
  }
}

const sessions = new Map();
const watched = [];

exports.login = function login(count) {
  for (let i = 0; i < count; i++) {
    const session = new Session(sessions.size);
    sessions.set(session.id, session);
    watched.push(new WeakRef(session));
  }
};
