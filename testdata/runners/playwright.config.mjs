export default {
  testMatch: "playwright.spec.mjs",
  reporter: "list",
  use: { launchOptions: { executablePath: process.env.CHROME_PATH } },
};
