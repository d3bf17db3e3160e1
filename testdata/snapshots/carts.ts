// Built minified by the tests. Its two closures each have a variable that the minifier calls the same as another.
// node carts.js PREFIX writes PREFIX1.heapsnapshot, adds 1,000 carts, and writes PREFIX2.heapsnapshot.
import { writeHeapSnapshot } from "node:v8";

class LineItem {
  prices = new Array(50).fill(1.5);
}

class ShoppingCart {
  #lineItems: LineItem[] = [];
  password = ["open", "sesame"].join(" ");

  add(item: LineItem) {
    this.#lineItems.push(item);
  }
}

function makeRegistry() {
  const cartsByUser = new Map<string, ShoppingCart>();
  return function register(userName: string) {
    const cart = new ShoppingCart();
    cart.add(new LineItem());
    cartsByUser.set(userName, cart);
    return cart;
  };
}

function makeAudit() {
  const auditTrail: ShoppingCart[] = [];
  return function audit(cart: ShoppingCart) {
    if (auditTrail.length < 10) auditTrail.push(cart);
  };
}

const shop = {
  register: makeRegistry(),
  audit: makeAudit(),
  tenants: { [["sk", "live", "q7Rz2KfB9xWm4TnV8cLh3JdY"].join("_")]: new Array(1e5).fill(0.5) },
};
Object.assign(globalThis, { shop });

for (const round of [1, 2]) {
  for (let i = 0; i < 1000; i++) shop.audit(shop.register(`user-${round}-${i}@example.com`));
  writeHeapSnapshot(`${process.argv[2]}${round}.heapsnapshot`);
}
