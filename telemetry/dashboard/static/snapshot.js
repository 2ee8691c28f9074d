// A saved page: one run, from data inside the file, with nothing to decide.

import { runPage } from "./run.js";

const data = JSON.parse(document.getElementById("data").textContent);
const details = new Map(data.details);

runPage(document.getElementById("page"), { details: async (span) => details.get(span) })(data.run);
