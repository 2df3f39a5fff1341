package workload

import "fmt"

func (d dice) scan() object {
	return object{
		"barcode": d.code("PX", 10), "seen_at": d.instant(), "gate": d.IntN(400),
		"weight_kg": d.decimal(30, 2), "readable": !d.oneIn(20),
	}
}

func (d dice) shipment() object {
	labels := object{}
	for range d.between(1, 3) {
		labels[d.pick("carrier", "service", "channel", "campaign", "region")] = d.pick(plainWords...)
	}
	s := object{
		"id": d.code("shp_", 24), "account": d.Int64N(1e12), "stage": d.pick("BOOKED", "COLLECTED", "IN_TRANSIT", "DELIVERED"),
		"booked_at": d.instant(), "due_at": d.instant(), "sender": d.party(), "recipient": d.party(),
		"parcels": listOf(d.between(1, 5), d.parcel), "labels": labels, "note": nil,
	}
	if d.oneIn(3) {
		s["note"] = d.words(d.between(2, 10), plainWords)
	}
	return s
}

func (d dice) party() object {
	return object{"name": d.words(2, plainWords), "street": d.street(), "city": d.pick(plainWords...), "zone": d.IntN(99_999)}
}

func (d dice) street() string { return fmt.Sprint(d.between(1, 300), " ", d.words(2, plainWords)) }

func (d dice) parcel() object {
	return object{
		"barcode": d.code("PX", 10), "contents": d.words(d.between(1, 3), plainWords),
		"grams": d.IntN(30_000), "declared_value": d.decimal(500, 2), "fragile": d.oneIn(5),
	}
}

func (d dice) route() object {
	signature := listOf(256, func() byte { return byte(d.Uint32()) })
	return object{"van": d.code("van-", 4), "signature": signature, "stops": listOf(d.between(100, 300), d.stop)}
}

func (d dice) stop() object {
	return object{
		"reached_at": d.instant(), "latitude": d.decimal(90, 6), "longitude": d.decimal(180, 6),
		"waited": fmt.Sprint(d.IntN(600), "s"), "street": d.street(),
		"shelves": listOf(d.between(1, 4), func() int { return d.IntN(500) }),
	}
}
