"""Conversion from each page of a shop, and what each page contributes to it."""

from cmarkov import MarkovChain, select_order

# Made-up visits. A real list of visits, each a list of pages, goes in their place.
pages = ["home", "search", "product", "cart", "paid", "gone"]
shop = MarkovChain(
    [
        [0.05, 0.40, 0.20, 0.00, 0.00, 0.35],
        [0.05, 0.20, 0.50, 0.00, 0.00, 0.25],
        [0.05, 0.25, 0.20, 0.20, 0.00, 0.30],
        [0.00, 0.05, 0.20, 0.00, 0.45, 0.30],
        [0.00, 0.00, 0.00, 0.00, 0.00, 1.00],
        [0.00, 0.00, 0.00, 0.00, 0.00, 1.00],
    ],
    pages,
    startprob={"home": 0.6, "product": 0.4},
)
visits = [
    [page for page in path if page != "gone"] for path in shop.sample(60, 0, n_sequences=9000)
]

# Without end=, leaving would not be a transition, and every visitor would seem to pay at last.
chain = MarkovChain.from_sequences(visits, end="exit")
print(chain, end="\n\n")

conversion = chain.hitting_probability("paid")
pages_left = chain.hitting_time("exit")
overall = chain.startprob @ conversion
print(f"Conversion: {overall:.1%}")
for page in pages[:4]:
    index = chain.states.index(page)
    without = chain.startprob @ chain.hitting_probability("paid", avoid=page)
    print(
        f"{page:8} converts {conversion[index]:5.1%}, {pages_left[index]:.1f} pages to go, "
        f"on the way to {1 - without / overall:.0%} of sales"
    )

print("\nAfter home, search:", [page for page, _ in chain.predict_next(["home", "search"])])
print(select_order(visits, max_order=2))
