// This module starts an exported page, which shows one run read-only from data in the same file.

import { runPage } from "./run.js";

const data = JSON.parse(document.getElementById("data").textContent);
const details = new Map(data.details);

runPage(document.getElementById("page"), { details: async (span) => details.get(span) })(data.run);
