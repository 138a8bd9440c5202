// Preloaded into Node servers that would otherwise listen on every address.
const { Server } = require("node:net");
const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  if (Number.isNaN(Number(port)) || typeof rest[0] === "string") return listen.call(this, port, ...rest);
  // With no host to look up, the address is known as soon as this returns, which callers rely on.
  if (rest.length) this.once("listening", rest.at(-1));
  this._listen2("127.0.0.1", Number(port), 4, 511);
  return this;
};
