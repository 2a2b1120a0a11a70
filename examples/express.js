import express from "express";
import { createNodeCallbackMiddleware } from "greatwait-receiver";
import { receive } from "./receiver.js";

const app = express();
// Above express.json(), which would use up the signed bytes, and above any login or CSRF check.
app.all("/callbacks", createNodeCallbackMiddleware(receive));

app.use(express.json());
app.post("/echo", (request, response) => void response.json(request.body));
app.listen(process.env.PORT ?? 3000);
